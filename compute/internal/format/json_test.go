package format

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type event struct {
	ID   int64 `json:"id"`
	Tags []string
	By   *pair
	Seen map[string]bool
}

func TestJSONLines(t *testing.T) {
	requireEveryCut(t, JSONLines[event](), "\ufeff{\"ID\":1,\"tags\":[\"a\"],\"other\":0}\r\n\r\n \t\n\ufeff{\"tags\":[\"b\"]}\n{}",
		[]event{{ID: 1, Tags: []string{"a"}}, {Tags: []string{"b"}}, {}})
	requireEveryCut(t, JSONLines[*int](), "null\n1\n", []*int{nil, new(1)})
	checkRoundTrips(t, JSONLines[event](), rapid.Make[event]())
}

func TestJSONLinesErrors(t *testing.T) {
	for text, parts := range map[string][]string{
		"{}\n\n{\"by\":{\"N\":\"seven\"}}": {"line 3", `"By.N"`, "seven", "int"},
		"{\"id\":1.5}":                     {"line 1", `"id"`, "1.5"},
		"{\n\"id\":1}":                     {"line 1", "one whole JSON value"},
		"{} {}":                            {"column 4"},
		"[{}]":                             {"the record is a JSON array"},
		"null":                             {"null", "pointers"},
		"{\"tags\":[\"caf\xe9\"]}":         {"UTF-8"},
		"{\"tags\":[\"" + strings.Repeat("x", 1e4) + "\" oops]}": {"column 10013", "oops"},
	} {
		requireError(t, readError(JSONLines[event](), text), append(parts, "/in")...)
	}
	requireError(t, readError(JSONLines[event](), "{}\n{}\n{]\n", 4), "/in: the line at byte 6")
}

func FuzzJSONLines(f *testing.F) {
	f.Add([]byte("\ufeff{\"id\":1}\r\n\n{\"by\":{\"n\":2},\"tags\":[\"\\n\"]}"), uint(9))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) { requireSameWhenCut(t, JSONLines[event](), data, cut) })
}
