package textinput

import "testing"

func TestAGlobReadsOnlyTheHiddenNamesThatItSpellsOut(t *testing.T) {
	for _, c := range []struct {
		pattern, match string
		hidden         bool
	}{
		{"/data/*", "/data/_SUCCESS", true},
		{"/data/raw_tmp/*/*", "/data/raw_tmp/_tmp/part", true},
		{"/data/_tmp/*", "/data/_tmp/part", false},
		{"/data/{_a,b}/*", "/data/_a/part", false},
		{"/data/{_a,b}", "/data/_a", true},
	} {
		if got := hiddenMatch(c.pattern, c.match); got != c.hidden {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
