package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"strings"
	"unicode/utf8"
)

// A splitter visits the records of a body, and fails only if visit does.
type splitter func(visit func(key, value string) error) error

// splitterFor checks the whole body, so that nothing of a bad one is stored.
func splitterFor(contentType string, body []byte) (splitter, error) {
	media, parameters, err := mime.ParseMediaType(contentType)
	if err != nil && contentType != "" {
		return nil, fmt.Errorf("the Content-Type %q: %w", contentType, err)
	}
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	switch charset := strings.ToLower(parameters["charset"]); {
	case strings.HasSuffix(media, "msgpack") || strings.HasSuffix(media, "protobuf") || strings.HasPrefix(media, "multipart/"):
		return nil, fmt.Errorf("%s is not supported; send lines or JSON (in Fluent Bit, set Format to json_lines)", media)
	case bytes.HasPrefix(body, []byte("\x1f\x8b")):
		return nil, errors.New("the body is compressed; say so with Content-Encoding: gzip")
	case bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff")):
		return nil, errors.New("the body is in UTF-16; send UTF-8")
	case charset != "" && charset != "utf-8" && charset != "utf8" && bytes.ContainsFunc(body, notASCII):
		return nil, fmt.Errorf("the charset %q is not supported; send UTF-8", charset)
	case media != "application/json":
		return func(visit func(key, value string) error) error { return splitLines(string(body), visit) }, nil
	}
	for values := json.NewDecoder(bytes.NewReader(body)); ; {
		if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return func(visit func(key, value string) error) error { return splitJSON(body, visit) }, nil
		} else if err != nil {
			return nil, fmt.Errorf("the JSON value after byte %d: %w; send other text as text/plain", values.InputOffset(), err)
		}
	}
}

func notASCII(r rune) bool { return r == 0 || r >= utf8.RuneSelf }

func splitLines(body string, visit func(key, value string) error) error {
	for line := range strings.Lines(body) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		if err := visit("", trimEnding(line)); err != nil {
			return err
		}
	}
	return nil
}

func splitJSON(body []byte, visit func(key, value string) error) error {
	for values := json.NewDecoder(bytes.NewReader(body)); values.More(); {
		var value json.RawMessage
		err := values.Decode(&value)
		if err == nil && value[0] == '[' {
			err = splitArray(value, visit)
		} else if err == nil {
			err = visit("", string(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func splitArray(array []byte, visit func(key, value string) error) error {
	elements := json.NewDecoder(bytes.NewReader(array))
	_, err := elements.Token()
	for err == nil && elements.More() {
		var element json.RawMessage
		if err = elements.Decode(&element); err == nil {
			err = visit(openFlumeEvent(element))
		}
	}
	return err
}

// openFlumeEvent leaves an element whole if it has any field that Flume's events lack.
func openFlumeEvent(element []byte) (key, value string) {
	var fields map[string]json.RawMessage
	if bytes.Contains(element, []byte(`"body"`)) && json.Unmarshal(element, &fields) == nil {
		headers, body := fields["headers"], fields["body"]
		delete(fields, "headers")
		if len(fields) == 1 && bytes.HasPrefix(body, []byte(`"`)) && json.Unmarshal(body, &value) == nil {
			return string(headers), value
		}
	}
	return "", string(element)
}
