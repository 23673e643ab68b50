package mqtt

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"tusker/compute/source"
	"tusker/compute/source/internal/sourcetest"
)

var (
	must       = sourcetest.Must
	wantError  = sourcetest.WantError
	wantValues = sourcetest.WantValues
)

// broker is its own hook. It lets in anybody but "ann" with a wrong password.
type broker struct {
	mochi.HookBase
	server                         *mochi.Server
	address                        string
	subscribed, acknowledged, gone chan struct{}
}

func (*broker) Provides(event byte) bool {
	return slices.Contains([]byte{mochi.OnConnectAuthenticate, mochi.OnACLCheck, mochi.OnSubscribed, mochi.OnQosComplete, mochi.OnDisconnect}, event)
}

func (*broker) OnConnectAuthenticate(_ *mochi.Client, p packets.Packet) bool {
	return string(p.Connect.Username) != "ann" || string(p.Connect.Password) == "hunter2"
}

func (*broker) OnACLCheck(_ *mochi.Client, topic string, _ bool) bool { return topic != "private" }
func (b *broker) OnSubscribed(*mochi.Client, packets.Packet, []byte)  { b.subscribed <- struct{}{} }
func (b *broker) OnQosComplete(*mochi.Client, packets.Packet)         { b.acknowledged <- struct{}{} }
func (b *broker) OnDisconnect(*mochi.Client, error, bool)             { b.gone <- struct{}{} }

func startBroker(t *testing.T, config *tls.Config) *broker {
	events := func() chan struct{} { return make(chan struct{}, 1000) }
	b := &broker{subscribed: events(), acknowledged: events(), gone: events()}
	b.server = mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)})
	listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0", TLSConfig: config})
	must(t, errors.Join(b.server.AddHook(b, nil), b.server.AddListener(listener), b.server.Serve()))
	t.Cleanup(func() { b.server.Close() })
	b.address = listener.Address()
	return b
}

func (b *broker) source() Source {
	return Source{Broker: b.address, ClientID: "stream", Topics: []string{"sensors/+"}}
}

func (b *broker) publish(t *testing.T, value string) {
	must(t, b.server.Publish("sensors/a", []byte(value), false, atLeastOnce))
}

func TestUnacknowledgedMessagesComeAgainAfterACrash(t *testing.T) {
	b := startBroker(t, nil)
	first := sourcetest.Receive(t, b.source())
	<-b.subscribed
	var stored []string
	for i := range 200 {
		stored = append(stored, strconv.Itoa(i))
		b.publish(t, stored[i])
	}
	records := first.Take(t, len(stored))
	if wantValues(t, records, stored...); records[0].Origin != "sensors/a" {
		t.Errorf("the origin is %q", records[0].Origin)
	}
	for range stored {
		<-b.acknowledged
	}
	b.publish(t, "not stored")
	(<-first.Calls).Result <- errors.New("fenced")
	wantError(t, <-first.Ended, "fenced")
	if <-b.gone; len(b.acknowledged) > 0 {
		t.Fatal("a message was acknowledged although it was not stored")
	}
	b.publish(t, "while down")

	records = sourcetest.Receive(t, b.source()).Take(t, 2)
	// This broker orders what it sends again only to the second.
	slices.SortFunc(records, func(a, b source.Record) int { return strings.Compare(a.Value, b.Value) })
	wantValues(t, records, "not stored", "while down")
}

func TestBrokenConnectionIsLoggedAndMadeAgain(t *testing.T) {
	b, warnings := startBroker(t, nil), sourcetest.Warnings(t)
	running := sourcetest.Receive(t, b.source())
	<-b.subscribed
	b.publish(t, "a")
	held := <-running.Calls
	client, _ := b.server.Clients.Get("stream")
	client.Stop(errors.New("the cable is cut"))
	held.Result <- nil
	if line := <-warnings; !strings.Contains(line, b.address) {
		t.Errorf("logged %s", line)
	}
	wantValues(t, running.Take(t, 1), "a")
}

func TestTLSAndPassword(t *testing.T) {
	t.Setenv("RIGHT", "hunter2")
	t.Setenv("WRONG", "hunter3")
	server, client := sourcetest.MutualTLS(t)
	b := startBroker(t, server)
	good := b.source()
	good.TLS, good.User, good.Password = client, "ann", source.Secret{Env: "RIGHT"}
	running := sourcetest.Receive(t, good)
	<-b.subscribed
	b.publish(t, "a")
	wantValues(t, running.Take(t, 1), "a")
	<-b.acknowledged
	running.Stop()

	for want, spoil := range map[string]func(*Source){
		"check the ClientID, User, Password":  func(s *Source) { s.Password.Env = "WRONG" },
		"unknown authority":                   func(s *Source) { s.TLS = &source.TLS{} },
		`refused a subscription to "private"`: func(s *Source) { s.Topics = []string{"private"} },
		`the topic "a/#/b" is not valid`:      func(s *Source) { s.Topics = []string{"a/#/b"} },
		"the ClientID is empty":               func(s *Source) { s.ClientID = "" },
		"has a user in it":                    func(s *Source) { s.Broker = "mqtts://ann:hunter2@" + b.address },
		"must be":                             func(s *Source) { s.Broker = "mqtts://ann:hunter2%@" + b.address },
		"is not encrypted":                    func(s *Source) { s.Broker = "TCP://" + b.address },
	} {
		s := good
		spoil(&s)
		err := <-sourcetest.Receive(t, s).Ended
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter") {
			t.Errorf("a password is in %q", err)
		}
	}
}
