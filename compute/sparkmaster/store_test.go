package sparkmaster

import (
	"os"
	"strings"
	"testing"
	"time"

	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnpb"
)

const (
	storedID  = "application_1700000000000_0001"
	storedKey = applicationPrefix + storedID
)

func version1(t testing.TB) []byte {
	value, err := os.ReadFile("testdata/application-v1.pb")
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestVersion1IsRead(t *testing.T) {
	record, err := decode(storedKey, version1(t))
	if err != nil {
		t.Fatal(err)
	}
	if wait, restart := decide(record); record.User != "ada" || record.CountedAttempt != 7 || wait != 4*time.Second || !restart {
		t.Errorf("read %v", record)
	}
}

func TestNewerOrDamagedValuesAreRefused(t *testing.T) {
	for value, want := range map[string]string{"\x08\x02": "run a newer release", "": "damaged", "\xff": "damaged", "\x08\x01": "damaged"} {
		if _, err := decode(storedKey, []byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", value, err, want)
		}
	}
}

func TestMalformedRegistrationsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*sparkpb.RegisterRequest){
		"not an application id": func(r *sparkpb.RegisterRequest) { r.Submission = nil },
		"no user":               func(r *sparkpb.RegisterRequest) { r.Submission.User = "" },
		"either unmanaged":      func(r *sparkpb.RegisterRequest) { r.Supervision = nil },
		"at most one of":        func(r *sparkpb.RegisterRequest) { r.Submission.Unmanaged = true },
		"out of range":          func(r *sparkpb.RegisterRequest) { r.Supervision.BackoffMs = 0 },
	} {
		r := &sparkpb.RegisterRequest{Supervision: supervised(1).Supervision, Submission: &yarnpb.Submission{
			Id: storedID, User: "ada", Supervised: true, Master: &yarnpb.Launch{Command: []string{"job"}}, MasterSize: &yarnpb.Resources{MemoryMib: 1},
		}}
		spoil(r)
		if _, err := newRecord(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzStoredApplication checks that whatever is accepted from etcd can be supervised.
func FuzzStoredApplication(f *testing.F) {
	f.Add(version1(f))
	f.Fuzz(func(t *testing.T, value []byte) {
		record, err := decode(storedKey, value)
		if err != nil || record.Supervision == nil {
			return
		}
		count(record, failure(8, 0, 1))
		if wait, _ := decide(record); wait <= 0 {
			t.Errorf("%v waits %v", record, wait)
		}
	})
}
