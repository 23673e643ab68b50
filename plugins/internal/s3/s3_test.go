package s3

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tusker/plugins/internal/plugintest"
	"tusker/plugins/storage"
)

// These tests meet servers that misbehave. A real one is in integration/compat.

const (
	accessKey = "AKIAHUSH"
	secretKey = "hush/hush+hush"
	keyFile   = "aws_access_key_id = " + accessKey + "\naws_secret_access_key = " + secretKey + "\n"
	firstPage = `<ListBucketResult><Name>bucket</Name><IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>` +
		`<Contents><Key>node/a</Key><Size>1</Size></Contents></ListBucketResult>`
)

func writeKeys(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// openOn returns a volume whose store gives the first page of a listing, and leaves the rest to answer.
func openOn(t *testing.T, answer http.HandlerFunc) storage.Backend {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("list-type") && !query.Has("continuation-token") {
			fmt.Fprint(w, firstPage)
		} else {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	v, err := Open(t.Context(), server.URL+"/bucket/node,credentials="+writeKeys(t, keyFile))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestFailedListingIsNeverAShortSuccess(t *testing.T) {
	for name, secondPage := range map[string]http.HandlerFunc{
		"an error":            reply(http.StatusForbidden, "<Error><Code>AccessDenied</Code></Error>"),
		"an error with 200":   reply(http.StatusOK, "<Error><Code>InternalError</Code></Error>"),
		"a proxy's page":      reply(http.StatusOK, "<html><body>Sorry</body></html>"),
		"nothing":             reply(http.StatusOK, ""),
		"half a page":         reply(http.StatusOK, firstPage[:60]),
		"no way on":           reply(http.StatusOK, "<ListBucketResult><Name>bucket</Name><IsTruncated>true</IsTruncated></ListBucketResult>"),
		"the same for ever":   reply(http.StatusOK, firstPage),
		"a broken connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		visited := 0
		if err := openOn(t, secondPage).List(t.Context(), func(storage.Object) error { visited++; return nil }); err == nil || visited == 0 {
			t.Errorf("when the second page is %s: %d objects and %v", name, visited, err)
		}
	}
}

func TestOnlyTheStoresOwnWordMeansNotFound(t *testing.T) {
	for body, want := range map[string]bool{
		"<Error><Code>NoSuchKey</Code></Error>": true, "<Error><Code>NoSuchBucket</Code></Error>": false, "404 page not found": false,
	} {
		if _, err := openOn(t, reply(http.StatusNotFound, body)).Get(t.Context(), "a", 0, 1); err == nil || errors.Is(err, storage.ErrNotFound) != want {
			t.Errorf("after %s: %v", body, err)
		}
	}
	if _, err := openOn(t, reply(http.StatusOK, "whole")).Get(t.Context(), "a", 2, 1); err == nil {
		t.Error("a whole object passed for a range of it")
	}
}

func TestServerThatQuotesTheKeysCannotLeakThem(t *testing.T) {
	v, ctx := openOn(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		reply(http.StatusBadRequest, "bad request: "+r.Header.Get("Authorization")+" "+secretKey)(w, r)
	}), t.Context()
	_, err := v.Get(ctx, "a", 0, 1)
	for _, err := range []error{err, v.Put(ctx, "a", 1, strings.NewReader("x")), v.Delete(ctx, "a"), v.List(ctx, func(storage.Object) error { return nil })} {
		if text := fmt.Sprint(err); !strings.Contains(text, "Credential=***/") || strings.Contains(strings.ToLower(text), "hush") {
			t.Errorf("got %v", err)
		}
	}
}

func TestMistakesAreNamedWithoutTheSecretOrARequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) }))
	defer server.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", accessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", secretKey)
	host := strings.TrimPrefix(server.URL, "http://")
	at := server.URL + "/bucket/node"
	for argument, want := range map[string]string{
		at:                                   "give either credentials=FILE",
		"//bucket/node":                      "no endpoint given",
		server.URL:                           "BUCKET",
		at + "?key=hush":                     "no endpoint given",
		at + "/../other":                     `".."`,
		at + ",hush":                         "option 1 is none of",
		at + ",size=small":                   "is not a size",
		"http://me:hush@" + host + "/bucket": "list of processes",
		at + ",region=a,region=b":            "give option region once",
		at + ",credentials=me:hush":          "no such file",
		at + ",access-key-env=AWS_ACCESS_KEY_ID,secret-key-env=hush": "that secret-key-env names is not set",
		at + ",credentials=" + writeKeys(t, secretKey):               "it needs the lines",
		at + ",credentials=" + writeKeys(t, keyFile+keyFile):         "line 3 sets aws_access_key_id again",
		at + ",credentials=/dev/zero":                                "no file of credentials",
	} {
		if _, err := Open(t.Context(), argument); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", argument, err, want)
		}
	}
}

func TestKeysAreReadAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"[default]\nregion = eu\n# aws_access_key_id = old\n\n" + keyFile,
		"\ufeff" + strings.ReplaceAll(keyFile, "\n", " \r\n"),
		"export AWS_ACCESS_KEY_ID=" + accessKey + "\nAWS_SECRET_ACCESS_KEY='" + secretKey + "'",
	} {
		if got, err := parseKeys(text); got != (keys{access: accessKey, secret: secretKey}) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func FuzzArgumentAndKeys(f *testing.F) {
	f.Add("https://127.0.0.1:9000/bucket/a/b/, Size=2TiB,credentials=/keys")
	f.Add(keyFile)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseArgument(text); err == nil && (c.host == "" || c.bucket == "" || c.size <= 0 || !strings.HasSuffix("/"+c.prefix, "/")) {
			t.Errorf("accepted as %+v", c)
		}
		if k, err := parseKeys(text); err == nil && (k.secret == "" || !strings.Contains(text, k.secret)) {
			t.Errorf("accepted as %+v", k)
		}
	})
}

func TestARestartedPluginLearnsWhatItHolds(t *testing.T) {
	v := openOn(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet:
			fmt.Fprint(w, `<ListBucketResult><Name>bucket</Name><Contents><Key>node/b</Key><Size>1000</Size></Contents></ListBucketResult>`)
		case http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	if err := v.Put(t.Context(), "c", 1, strings.NewReader("x")); err != nil {
		t.Fatal(err)
	}
	plugintest.Eventually(t, "the earlier objects are counted", func() bool {
		usage, err := v.Usage(t.Context())
		return err == nil && usage.Used > 1000
	})
}
