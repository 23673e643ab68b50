package source

import "testing"

// Whatever passes the check is split without an error, so a bad body never leaves half its records.
func FuzzHTTPBody(f *testing.F) {
	f.Add("application/json", []byte(`[{"headers":{"a":"b"},"body":"c"},[1]] {"d":2}`))
	f.Add("application/json", []byte(`[1]]`))
	f.Add("text/plain; charset=utf-8", []byte("a\r\n\nb"))
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		split, err := splitterFor(contentType, body)
		if err != nil {
			return
		}
		size := 0
		// A byte that is not UTF-8 becomes three in a JSON string.
		if err := split(func(key, value string) error { size += len(key) + len(value); return nil }); err != nil || size > 3*len(body) {
			t.Fatalf("%d bytes of records, and the error %v", size, err)
		}
	})
}
