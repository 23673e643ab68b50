package format

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

type sale struct {
	Item  string `csv:"item name"`
	Count uint8
	Price float64
	Paid  bool
	Day   time.Time
	Note  *string
	Tax   *int32
	Till  *netip.Addr
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "till,Tax,other,NOTE,day,paid, price ,count,Item Name\n" +
		"127.0.0.1,-3,x, ,2024-12-31,TRUE, 1.5,+7,\"a, \"\"b\"\"\"\n" +
		", ,,,2024-12-31 01:02:03.5,fAlSe,1e3,0,é\n"
	want := []sale{
		{`a, "b"`, 7, 1.5, true, time.Date(2024, 12, 31, 0, 0, 0, 0, time.UTC), new(" "), new(int32(-3)), new(netip.MustParseAddr("127.0.0.1"))},
		{Item: "é", Price: 1000, Day: time.Date(2024, 12, 31, 1, 2, 3, 5e8, time.UTC)},
	}
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":          clean,
		"mark and CRLF":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":    "\n \n" + strings.ReplaceAll(clean, "\n", "\n\n  \n"),
		"no last ending": strings.TrimSpace(clean) + ",,",
		"UTF-16LE":       utf16(unicode.LittleEndian),
		"UTF-16BE":       utf16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			requireEveryCut(t, CSV[sale](CSVOptions{}), text, want)
			requireEveryCut(t, CSV[sale](CSVOptions{OneLine: true}), text, want)
		})
	}
	requireEveryCut(t, CSV[pair](CSVOptions{}), "name,n\r\n\"a\r\n\r\n\"\"b\",1\r\n", []pair{{"a\n\n\"b", 1}})
	requireEveryCut(t, CSV[pair](CSVOptions{Comma: '\t', NoHeader: true, OneLine: true}), "\ufeffa,b\t1\textra\n\t2", []pair{{"a,b", 1}, {"", 2}})
}

func TestCSVErrors(t *testing.T) {
	for text, parts := range map[string][]string{
		"name;n\na;1":                           {"line 1", `no column "Name"`, `"name;n"`, "';'", "Comma"},
		"\"name\";\"n\"\n":                      {"line 1", "';'", "Comma"},
		"name,n,N\n":                            {`"N" is there twice`},
		"name,n\n\n\"a\nb\",1\nc,x":             {"line 5", `"N" holds "x"`, "whole number"},
		"name,n\na,99999999999999999999":        {"line 2", "range of int"},
		"name,n\na,":                            {"line 2", "empty", "pair.N a pointer"},
		"name,n\na":                             {"line 2", "1 of the 2 columns"},
		"name,n\na,1,234":                       {"line 2", "3 columns", "quotes"},
		"name,n\na,1\nb,\"2\nc,3\n":             {"line 3", "column 2", "not closed"},
		"name,n\n5\" pipe,1\nb,2\n":             {"line 2", "column 1", "doubled"},
		"name,n\na," + strings.Repeat("é", 1e4): {"line 2", "é…"},
	} {
		requireError(t, readError(CSV[pair](CSVOptions{}), text), append(parts, "/in")...)
	}
	oneLine := CSV[pair](CSVOptions{OneLine: true})
	requireError(t, readError(oneLine, "name,n\na,1\nb,x\n", 8), "/in: the line at byte 11", `"x"`)
	requireError(t, readError(oneLine, "name,n\n\"a\nb\",1\n"), "line 2", "OneLine")
	requireError(t, writeError(oneLine, pair{Name: "a\nb"}), "pair.Name", "OneLine")
	requireError(t, readError(CSV[struct{ Day time.Time }](CSVOptions{}), "day\n01/02/2024"), `"01/02/2024"`, "2024-12-31")
}

func TestCSVStopsAtAnUnclosedQuote(t *testing.T) {
	data := []byte("name,n\n\"" + strings.Repeat(strings.Repeat("x", 1<<20-1)+"\n", 70))
	file := open(data)
	requireError(t, CSV[pair](CSVOptions{}).Read(file, whole("/in", data), func() {}, nil), "line 2", "64 MiB", "quote")
	if file.Len() == 0 {
		t.Error("it read on to the end")
	}
}

// shout can be read but not written.
type shout string

func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(strings.ToUpper(string(text)))
	return nil
}

func TestCSVTypeThatIsOnlyRead(t *testing.T) {
	type row struct{ Word shout }
	requireEveryCut(t, CSV[row](CSVOptions{}), "word\nhey", []row{{"HEY"}})
	requireError(t, writeError(CSV[row](CSVOptions{}), row{}), "row.Word", "MarshalText")
}

func TestCSVRoundTrips(t *testing.T) {
	for _, options := range []CSVOptions{{}, {OneLine: true}, {Comma: '→', NoHeader: true, OneLine: true}, {Comma: ' ', NoHeader: true}} {
		text := rapid.StringMatching(`[ab,→" \t\n]{0,5}`).Filter(func(s string) bool { return !options.OneLine || !hasLineBreak(s) })
		checkRoundTrips(t, CSV[sale](options), rapid.Custom(func(t *rapid.T) sale {
			return sale{
				text.Draw(t, "item"), rapid.Uint8().Draw(t, "count"), rapid.Float64().Draw(t, "price"), rapid.Bool().Draw(t, "paid"),
				time.Unix(0, rapid.Int64().Draw(t, "day")).UTC(),
				rapid.Ptr(text.Filter(func(s string) bool { return s != "" }), true).Draw(t, "note"), rapid.Ptr(rapid.Int32(), true).Draw(t, "tax"),
				rapid.Ptr(rapid.Map(rapid.Make[[4]byte](), netip.AddrFrom4), true).Draw(t, "till"),
			}
		}))
		type single struct{ S string }
		checkRoundTrips(t, CSV[single](options), rapid.Map(text, func(s string) single { return single{s} }))
	}
}

func FuzzCSV(f *testing.F) {
	f.Add([]byte("\ufeffn,name\r\n\n1,\"a\"\"\"\r2,b"), uint(9))
	f.Add([]byte("\xff\xfen\x00,\x00\"\x00"), uint(2))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		requireSameWhenCut(t, CSV[pair](CSVOptions{OneLine: true}), data, cut)
		requireSameWhenCut(t, CSV[pair](CSVOptions{OneLine: true, NoHeader: true}), data, cut)
		format := CSV[pair](CSVOptions{})
		if records, err := decode(format, "/in", data); err == nil {
			requireRecords(t, format, "/in", mustEncode(t, format, records...), records)
		}
	})
}
