package rddengine

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzManifest(f *testing.F) {
	stored, err := filepath.Glob("../../*/testdata/v1/checkpoint/*/manifest")
	if err != nil || len(stored) == 0 {
		f.Fatal("no stored manifest: ", err)
	}
	for _, name := range stored {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(`{"Version":1,"Datasets":[{"Name":"..","Files":["a"]},null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseManifest(data)
		if err != nil {
			return
		}
		// A dataset's folder is removed one day, so it must lie within the checkpoint's.
		for _, set := range m.Datasets {
			if !strings.HasPrefix(path.Join("/data", set.Name), "/data/") || len(set.Files) == 0 {
				t.Errorf("accepted %+v", set)
			}
		}
	})
}
