package mqtt_test

import (
	"tusker/compute/source"
	"tusker/compute/source/mqtt"
	"tusker/compute/topology"
)

// This is the main function of a topology that copies sensors' messages into the file system.
func ExampleSource() {
	topology.Main("sensors", func(b *topology.Builder, _ []string) error {
		messages := topology.FromSource(b, "messages", mqtt.Source{
			Broker:   "mqtts://m1.example:8883",
			ClientID: "sensor-archive",
			Topics:   []string{"sensors/#"},
			User:     "archive",
			Password: source.Secret{File: "/etc/mqtt/password"},
		})
		files := topology.ToSink(b, "files", 1, topology.Files{Dir: "/archive/sensors"})
		topology.Write(files, messages.Shuffle(), func(r source.Record) (key, value string) { return r.Origin, r.Value })
		return nil
	})
}
