// Package mqtt has a Source for the messages of an MQTT 3.1.1 broker, for streams and topologies.
//
// It subscribes with QoS 1 in a persistent session, and acknowledges a message only
// once it is in the stream's log. So the broker keeps what is published with QoS 1 or 2 while
// the stream is down, and sends again what was not acknowledged. A message that was stored
// just before a crash or a broken connection can therefore come twice.
package mqtt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sync/semaphore"

	"tusker/compute/source"
	"tusker/compute/source/internal/outage"
)

const (
	atLeastOnce = 1
	// So many messages and bytes may wait for the log. A larger message waits alone.
	maxWaiting      = 4096
	maxWaitingBytes = 16 << 20

	connectTimeout   = 10 * time.Second
	disconnectMillis = 250
	// steadyAfter keeps two clients with one ClientID from ousting each other at full speed.
	steadyAfter = 5 * time.Second
)

var (
	topicFilter = regexp.MustCompile(`^((\+|[^/+#\x00]*)/)*(\+|#|[^/+#\x00]*)$`)

	schemes = map[string]struct {
		port      string
		encrypted bool
	}{
		"mqtt": {"1883", false}, "tcp": {"1883", false}, "ws": {"80", false},
		"mqtts": {"8883", true}, "ssl": {"8883", true}, "tls": {"8883", true}, "wss": {"443", true},
	}
)

// Source subscribes to some topics. A record's Origin is its topic.
type Source struct {
	// Broker is "host:port", or a URL with the scheme mqtt, mqtts, ws or wss.
	Broker string
	// ClientID names the session. It must stay the same, and no other client may use it.
	ClientID string
	// Topics may have the wildcards + and #. Their retained messages come at each start.
	Topics   []string
	User     string
	Password source.Secret
	TLS      *source.TLS // It implies mqtts if Broker has no scheme.
}

// Kind returns "mqtt".
func (Source) Kind() string { return "mqtt" }

// Receive connects again whenever the connection ends. It fails if the broker refuses
// the client, or a subscription with QoS 1.
func (s Source) Receive(ctx context.Context, store source.Store) error {
	broker, err := s.check()
	if err != nil {
		return err
	}
	session := session{Source: s, broker: broker, store: store, waiter: outage.Waiter{Server: "MQTT at " + broker.Host}}
	for {
		lost, err := session.connect(ctx)
		if err == nil {
			err = session.waiter.Wait(ctx, lost)
		}
		if err != nil {
			return err
		}
	}
}

// check quotes nothing of Broker, which may have been given a password.
func (s Source) check() (*url.URL, error) {
	address := s.Broker
	if !strings.Contains(address, "://") {
		if address = "mqtt://" + s.Broker; s.TLS != nil {
			address = "mqtts://" + s.Broker
		}
	}
	broker, err := url.Parse(address)
	if err != nil || broker.Hostname() == "" || schemes[broker.Scheme].port == "" {
		return nil, errors.New(`the Broker must be "host:port", or a URL with the scheme mqtt, mqtts, ws or wss`)
	}
	switch {
	case broker.User != nil:
		return nil, errors.New("the Broker's URL has a user in it; set User and Password instead")
	case s.TLS != nil && !schemes[broker.Scheme].encrypted:
		return nil, fmt.Errorf("TLS is set, but the Broker's scheme %s is not encrypted; use mqtts or wss", broker.Scheme)
	case s.ClientID == "":
		return nil, errors.New("the ClientID is empty; the broker needs one to keep messages while the stream is down")
	case len(s.Topics) == 0:
		return nil, errors.New("no Topics are set")
	case s.User == "" && s.Password != source.Secret{}:
		return nil, errors.New("a Password needs a User")
	}
	for _, topic := range s.Topics {
		if topic == "" || !topicFilter.MatchString(topic) {
			return nil, fmt.Errorf("the topic %q is not valid: + stands for one whole level, and # for all the last ones", topic)
		}
	}
	if broker.Port() == "" {
		broker.Host = net.JoinHostPort(broker.Hostname(), schemes[broker.Scheme].port)
	}
	return broker, nil
}

type session struct {
	Source
	broker     *url.URL
	store      source.Store
	waiter     outage.Waiter
	subscribed bool
}

func (s *session) options() (*paho.ClientOptions, error) {
	password, err := s.Password.Load()
	if err != nil {
		return nil, fmt.Errorf("the Password: %w", err)
	}
	// Each connection has a client of its own, so that no acknowledgement can go out on
	// a later one, where its number might mean another message.
	options := paho.NewClientOptions().AddBroker(s.broker.String()).SetProtocolVersion(4).SetConnectTimeout(connectTimeout).
		SetClientID(s.ClientID).SetUsername(s.User).SetPassword(password).
		SetCleanSession(false).SetAutoAckDisabled(true).SetOrderMatters(true).SetAutoReconnect(false)
	if s.TLS != nil {
		options.TLSConfig, err = s.TLS.Load()
	}
	return options, err
}

// connect serves one connection. It returns why that was lost, or else an error that is final.
func (s *session) connect(ctx context.Context) (lost, err error) {
	options, err := s.options()
	if err != nil {
		return nil, err
	}
	connected, disconnect := context.WithCancelCause(ctx)
	waiting := inbox{make(chan paho.Message, maxWaiting), semaphore.NewWeighted(maxWaitingBytes)}
	options.SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { waiting.put(connected, m) })
	options.SetConnectionLostHandler(func(_ paho.Client, cause error) { disconnect(cause) })
	client := paho.NewClient(options)
	defer client.Disconnect(disconnectMillis)
	defer disconnect(nil)

	connection := client.Connect().(*paho.ConnectToken)
	select {
	case <-connection.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch err, code := connection.Error(), connection.ReturnCode(); {
	case err == nil:
	case outage.RefusedTLS(err) || code != packets.ErrRefusedServerUnavailable && code >= packets.ErrRefusedBadProtocolVersion && code <= packets.ErrRefusedNotAuthorised:
		return nil, fmt.Errorf("connect to %s: %w; check the ClientID, User, Password and TLS", s.broker.Host, err)
	default:
		return err, nil
	}

	// Subscribing again is avoided where it can be, since it repeats retained messages.
	if s.subscribed && !connection.SessionPresent() {
		slog.WarnContext(ctx, "the MQTT broker lost the stream's session, and any messages in it", "broker", s.broker.Host, "client", s.ClientID)
		s.subscribed = false
	}
	var subscription *paho.SubscribeToken
	var answered <-chan struct{}
	if !s.subscribed {
		filters := map[string]byte{}
		for _, topic := range s.Topics {
			filters[topic] = atLeastOnce
		}
		subscription = client.SubscribeMultiple(filters, nil).(*paho.SubscribeToken)
		answered = subscription.Done()
	}
	for steady := time.After(steadyAfter); err == nil; {
		select {
		case first := <-waiting.messages:
			err = waiting.save(ctx, first, s.store)
		case <-answered:
			if subscription.Error() != nil {
				return subscription.Error(), nil
			}
			answered, s.subscribed, err = nil, true, checkGranted(subscription.Result())
		case <-steady:
			s.waiter.Over()
		case <-connected.Done():
			return context.Cause(connected), ctx.Err()
		}
	}
	return nil, err
}

func checkGranted(granted map[string]byte) error {
	for topic, qos := range granted {
		if qos != atLeastOnce {
			return fmt.Errorf("the broker refused a subscription to %q with QoS 1 (code %#x); check its access rules", topic, qos)
		}
	}
	return nil
}

// inbox holds the messages that arrive during a sync.
type inbox struct {
	messages chan paho.Message
	bytes    *semaphore.Weighted
}

func weight(m paho.Message) int64 {
	return int64(min(len(m.Topic())+len(m.Payload()), maxWaitingBytes))
}

// put drops the message if the connection ends first, which leaves it with the broker.
func (in inbox) put(connected context.Context, m paho.Message) {
	if in.bytes.Acquire(connected, weight(m)) == nil {
		select {
		case in.messages <- m:
		case <-connected.Done():
		}
	}
}

// save stores first and all that wait behind it, and acknowledges them in order.
func (in inbox) save(ctx context.Context, first paho.Message, store source.Store) error {
	messages := []paho.Message{first}
	for range len(in.messages) {
		messages = append(messages, <-in.messages)
	}
	records := make([]source.Record, len(messages))
	for i, m := range messages {
		records[i] = source.Record{Value: string(m.Payload()), Origin: m.Topic()}
	}
	if err := store(ctx, records); err != nil {
		return err
	}
	for _, m := range messages {
		m.Ack()
		in.bytes.Release(weight(m))
	}
	return nil
}
