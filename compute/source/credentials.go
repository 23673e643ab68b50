package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

const byteOrderMark = "\xef\xbb\xbf"

// Secret says where a password is, on each machine that needs it. Set one field.
type Secret struct {
	File string // A local file, whose final line ending is not part of the secret.
	Env  string // The name of an environment variable.
}

// Load returns the secret, or "" if no field is set.
func (s Secret) Load() (string, error) {
	switch {
	case s.File != "" && s.Env != "":
		return "", errors.New("a secret has both File and Env; set only one")
	case s.File != "":
		// The name is left out of errors, in case it is the secret itself.
		text, err := os.ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("read the secret's File on this machine: %w", errors.Unwrap(err))
		}
		return strings.TrimRight(strings.TrimPrefix(string(text), byteOrderMark), "\r\n"), nil
	case s.Env != "" && os.Getenv(s.Env) == "":
		return "", errors.New("the variable that the secret's Env names is not set in this process")
	}
	return os.Getenv(s.Env), nil
}

// TLS describes an encrypted connection to a broker. Files are local, in PEM format.
type TLS struct {
	CAFile            string // Whom to trust. The default is the machine's own list.
	CertFile, KeyFile string // The client's certificate, if the broker asks for one.
	ServerName        string // The name in the broker's certificate, if that is not its host's.
}

// Load reads the files.
func (t TLS) Load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := readPEM(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("TLS.CAFile: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("TLS.CAFile %s holds no certificate in PEM format", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	cert, certErr := readPEM(t.CertFile)
	key, keyErr := readPEM(t.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("a client certificate needs both TLS.CertFile and TLS.KeyFile: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("TLS.CertFile and TLS.KeyFile: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func readPEM(name string) ([]byte, error) {
	text, err := os.ReadFile(name)
	return []byte(strings.TrimPrefix(string(text), byteOrderMark)), err
}
