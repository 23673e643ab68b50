package source_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tusker/compute/source"
)

func TestSecret(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte("\xef\xbb\xbfhunter 2\r\n"), 0o600))
	t.Setenv("PASSWORD", "hunter 2")
	for _, secret := range []source.Secret{{File: file}, {Env: "PASSWORD"}} {
		if got, err := secret.Load(); got != "hunter 2" || err != nil {
			t.Errorf("%+v: got %q, %v", secret, got, err)
		}
	}
	for _, secret := range []source.Secret{{File: "hunter2"}, {Env: "hunter2"}, {File: file, Env: "PASSWORD"}} {
		if _, err := secret.Load(); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%+v: got the error %v", secret, err)
		}
	}
	_, err := source.TLS{CAFile: file}.Load()
	wantError(t, err, "holds no certificate")
	_, err = source.TLS{CertFile: file}.Load()
	wantError(t, err, "needs both")
}
