package mqtt_test

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// pahoClient checks the broker with a codec that shares no mistakes with it.
type pahoClient struct {
	*paho.Client
	site     *site
	connack  *paho.Connack
	messages chan *paho.Publish
	farewell chan *paho.Disconnect
}

func (s *site) paho(connect *paho.Connect) *pahoClient {
	s.Helper()
	c := &pahoClient{site: s, messages: make(chan *paho.Publish, 16), farewell: make(chan *paho.Disconnect, 1)}
	conn := s.dial()
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn:               conn,
		OnServerDisconnect: func(d *paho.Disconnect) { c.farewell <- d },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.messages <- r.Packet
			return true, nil
		}},
	})
	var err error
	c.connack, err = c.Connect(s.Context(), connect)
	s.check(err)
	s.Cleanup(func() {
		_ = conn.Close()
		<-c.Done()
	})
	return c
}

func (c *pahoClient) subscribe(filter string, id int) {
	c.site.Helper()
	_, err := c.Subscribe(c.site.Context(), &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 2}}, Properties: &paho.SubscribeProperties{SubscriptionIdentifier: &id},
	})
	c.site.check(err)
}

func (c *pahoClient) publish(p *paho.Publish) {
	c.site.Helper()
	_, err := c.Publish(c.site.Context(), p)
	c.site.check(err)
}

func await[T any](s *site, from <-chan T) (value T) {
	s.Helper()
	select {
	case value = <-from:
	case <-time.After(mqtttest.Patience):
		s.Fatalf("waited %v for a %T", mqtttest.Patience, value)
	}
	return value
}

func TestPahoRequestAndResponse(t *testing.T) {
	s := openSite(t, packet.V5)
	asker, responder := s.paho(&paho.Connect{CleanStart: true}), s.paho(&paho.Connect{ClientID: "responder"})
	replyTo := "reply/" + asker.connack.Properties.AssignedClientID
	asker.subscribe(replyTo, 1)
	responder.subscribe("$share/workers/ask/+", 300)
	for qos := range byte(3) {
		asker.publish(&paho.Publish{Topic: "ask/time", QoS: qos, Payload: []byte("?"), Properties: &paho.PublishProperties{
			ResponseTopic: replyTo, CorrelationData: []byte{0, qos}, ContentType: "text/plain", PayloadFormat: new(byte(1)),
			User: paho.UserProperties{{Key: "unit", Value: "s"}},
		}})
		request := await(s, responder.messages)
		p := request.Properties
		equal(s, "request", [...]any{request.Topic, request.QoS, p.ContentType, *p.PayloadFormat, p.User.Get("unit"), *p.SubscriptionIdentifier},
			[...]any{"ask/time", qos, "text/plain", byte(1), "s", 300})
		responder.publish(&paho.Publish{Topic: p.ResponseTopic, QoS: qos, Properties: &paho.PublishProperties{CorrelationData: p.CorrelationData}})
		equal(s, "correlation", string(await(s, asker.messages).Properties.CorrelationData), string([]byte{0, qos}))
	}
}

func TestPahoSessionWillAndTakeover(t *testing.T) {
	s := openSite(t, packet.V5)
	resume := &paho.Connect{ClientID: "app", Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}}
	app := s.paho(resume)
	app.subscribe("device/#", 1)
	s.check(app.Disconnect(&paho.Disconnect{}))
	s.logs.Await("connection closed", "client=app ")

	device := s.paho(&paho.Connect{ClientID: "device", WillMessage: &paho.WillMessage{Topic: "device/state", Payload: []byte("gone"), QoS: 1}})
	device.publish(&paho.Publish{Topic: "device/reading", QoS: 2, Retain: true, Payload: []byte("21")})
	s.paho(&paho.Connect{ClientID: "device"})
	equal(s, "reason", packet.Reason(await(s, device.farewell).ReasonCode), packet.SessionTakenOver)
	s.restart()

	app = s.paho(resume)
	equal(s, "the session is present", app.connack.SessionPresent, true)
	equal(s, "first", string(await(s, app.messages).Payload), "21")
	equal(s, "second", string(await(s, app.messages).Payload), "gone")
	app.subscribe("device/reading", 2)
	equal(s, "replayed", await(s, app.messages).Retain, true)
}
