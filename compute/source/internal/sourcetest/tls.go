package sourcetest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tusker/compute/source"
)

// MutualTLS returns the settings of a server on loopback that demands a certificate, and of a client that has one.
func MutualTLS(t testing.TB) (*tls.Config, *source.TLS) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	Must(t, err)
	write := func(kind string, data []byte) string {
		name := filepath.Join(t.TempDir(), "file.pem")
		Must(t, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600))
		return name
	}
	certFile := write("CERTIFICATE", cert)
	client := &source.TLS{CAFile: certFile, CertFile: certFile, KeyFile: write("PRIVATE KEY", key)}
	server, err := client.Load()
	Must(t, err)
	server.ClientCAs, server.ClientAuth = server.RootCAs, tls.RequireAndVerifyClientCert
	return server, client
}
