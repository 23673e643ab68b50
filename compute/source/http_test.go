package source_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"tusker/compute/source"
	"tusker/compute/source/internal/sourcetest"
)

type httpSource struct {
	sourcetest.Running
	url string
}

func startHTTP(t *testing.T, maxBody int64) httpSource {
	listening := make(chan string)
	running := sourcetest.Receive(t, source.HTTP{Address: ":0", MaxBodyBytes: maxBody, OnListen: func(a string) { listening <- a }})
	address := <-listening
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("listening at %s", address)
	}
	return httpSource{running, "http://" + address + "/logs"}
}

// post returns the status and text of the answer. The body's length is not announced.
func (h httpSource) post(ctx context.Context, body string, headers ...string) <-chan string {
	answer := make(chan string, 1)
	send := func() (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, io.MultiReader(strings.NewReader(body)))
		if err != nil {
			return "", err
		}
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			request.Header.Set(name, value)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		return response.Status + ": " + string(text), err
	}
	go func() {
		text, err := send()
		if err != nil {
			text = err.Error()
		}
		answer <- text
	}()
	return answer
}

func TestHTTPBodies(t *testing.T) {
	const asJSON, asGzip = "Content-Type: application/json", "Content-Encoding: gzip"
	h := startHTTP(t, 100_000)
	for name, test := range map[string]struct {
		body    string
		headers []string
		want    []string // Each as key=value.
		answer  string
	}{
		"lines":           {"\xef\xbb\xbfa\r\n\r\n[b\n c", nil, []string{"=a", "=[b", "= c"}, "200"},
		"many lines":      {strings.Repeat("a\n", 50_000), nil, slices.Repeat([]string{"=a"}, 50_000), "200"},
		"nothing":         {"", []string{asJSON}, nil, "200"},
		"NDJSON":          {"{\"a\":1}\n[2]\n", []string{"Content-Type: application/x-ndjson"}, []string{`={"a":1}`, "=[2]"}, "200"},
		"values in a row": {"{\"a\":\n1}{\"body\":\"b\"}\n", []string{asJSON}, []string{"={\"a\":\n1}", `={"body":"b"}`}, "200"},
		"gzipped array":   {gzipped(t, `[{"body":"a","n":1.0}, 2,{"body":null}]`), []string{asJSON, "Content-Encoding: GZIP"}, []string{`={"body":"a","n":1.0}`, "=2", `={"body":null}`}, "200"},
		"Flume": {`[{"headers":{"host":"h"},"body":"a\nb"},{"body":""}]`, []string{"Content-Type: Application/JSON; charset=UTF-8"},
			[]string{"{\"host\":\"h\"}=a\nb", "="}, "200"},
		"ASCII as Latin-1": {"a", []string{"Content-Type: text/plain; charset=ISO-8859-1"}, []string{"=a"}, "200"},
		"Latin-1":          {"\xe9", []string{"Content-Type: text/plain; charset=ISO-8859-1"}, nil, "400 Bad Request: the charset"},
		"bad JSON":         {`[1] [2,`, []string{asJSON}, nil, "400 Bad Request: the JSON value after byte 3"},
		"MessagePack":      {"\x92", []string{"Content-Type: application/msgpack"}, nil, "400 Bad Request: application/msgpack"},
		"cut gzip":         {gzipped(t, "a\nb\n")[:20], []string{asGzip}, nil, "400"},
		"unnamed gzip":     {gzipped(t, "a"), nil, nil, "400 Bad Request: the body is compressed"},
		"brotli":           {"a", []string{"Content-Encoding: br"}, nil, "400 Bad Request: the Content-Encoding"},
		"too large":        {strings.Repeat("a", 100_001), nil, nil, "413"},
		"expands too far":  {gzipped(t, strings.Repeat("a", 100_001)), []string{asGzip}, nil, "413"},
		"from a web page":  {"a", []string{"Origin: null"}, nil, "403"},
	} {
		var got []string
		for answer := h.post(t.Context(), test.body, test.headers...); answer != nil; {
			select {
			case call := <-h.Calls:
				for _, r := range call.Records {
					if got = append(got, r.Key+"="+r.Value); r.Origin != "/logs" {
						t.Errorf("%s: the origin is %q", name, r.Origin)
					}
				}
				call.Result <- nil
			case text := <-answer:
				if answer = nil; !strings.HasPrefix(text, test.answer) || !slices.Equal(got, test.want) {
					t.Errorf("%s: got %q and stored %q", name, text, got[:min(len(got), 9)])
				}
			}
		}
	}
}

func TestHTTPSucceedsOnlyIfTheStoreDoes(t *testing.T) {
	h := startHTTP(t, 0)
	answer := h.post(t.Context(), "a")
	(<-h.Calls).Result <- errors.New("fenced")
	if text := <-answer; !strings.HasPrefix(text, "503") {
		t.Errorf("after a failure: %s", text)
	}
	answer = h.post(t.Context(), "a")
	<-h.Calls
	if h.Stop(); strings.HasPrefix(<-answer, "2") {
		t.Error("a post succeeded although the stream stopped before storing it")
	}
}

func TestListenersRefuseBadSettings(t *testing.T) {
	taken := strings.TrimSuffix(strings.TrimPrefix(startHTTP(t, 0).url, "http://"), "/logs")
	wantError(t, source.HTTP{Address: taken}.Receive(t.Context(), nil), "address already in use")
	wantError(t, source.HTTP{Address: ":0", MaxBodyBytes: 1 << 30}.Receive(t.Context(), nil), "at most 64 MiB")
	wantError(t, source.HTTP{Address: "8080"}.Receive(t.Context(), nil), `is not like "host:9999"`)
	wantError(t, source.Socket{Address: ":99999"}.Receive(t.Context(), nil), `is not like "host:9999"`)
}
