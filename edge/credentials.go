package edge

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/edge/config"
)

// readText returns a file's text, or nil if none is named.
func readText(file config.Reference) ([]byte, error) {
	if file.Name == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file.Name)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; name a file that this user may read", file.Where, err)
	}
	return text, nil
}

// readPassword returns a bridge's password, wherever it is kept.
func readPassword(login *config.Login) (string, error) {
	switch file, variable := login.PasswordFile, login.PasswordEnv; {
	case file.Name != "":
		return readPasswordFile(file)
	case variable.Name != "":
		password := os.Getenv(variable.Name)
		// The name is not quoted, since it may be the password under the wrong key.
		if password == "" || len(password) > math.MaxUint16 {
			return "", fmt.Errorf("%s: the variable that it names is unset, empty or too long; set it to the password in this program's environment", variable.Where)
		}
		return password, nil
	}
	return login.Password, nil
}

func readPasswordFile(file config.Reference) (string, error) {
	text, err := readText(file)
	line, rest, _ := strings.Cut(string(text), "\n")
	switch password := strings.TrimRight(line, "\r"); {
	case err != nil:
		return "", err
	case password == "" || len(password) > math.MaxUint16 || strings.ContainsAny(password, "\r\x00") || strings.TrimSpace(rest) != "":
		return "", fmt.Errorf("%s: %s is not one line of text; put the password in it and nothing else", file.Where, file.Name)
	case password != strings.TrimSpace(password):
		return "", fmt.Errorf("%s: %s has a space before or after the password; remove it or, if it belongs there, use password_env", file.Where, file.Name)
	default:
		return password, nil
	}
}

// tlsFiles keeps a TLS configuration in step with the files that it is made from. It is safe for concurrent use.
type tlsFiles struct {
	ca   config.Reference
	pair config.KeyPair
	// configure is given nil for what the settings do not name.
	configure func(*x509.CertPool, []tls.Certificate) *tls.Config

	mu                    sync.Mutex
	caPEM, ownPEM, keyPEM []byte
	current               *tls.Config
}

// load reads the files, and returns the same configuration for as long as they are the same.
// With an error it returns the last good one, if any.
func (f *tlsFiles) load() (*tls.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var texts [3][]byte
	for i, file := range []config.Reference{f.ca, f.pair.Cert, f.pair.Key} {
		var err error
		if texts[i], err = readText(file); err != nil {
			return f.current, err
		}
	}
	ca, own, key := texts[0], texts[1], texts[2]
	if f.current != nil && bytes.Equal(ca, f.caPEM) && bytes.Equal(own, f.ownPEM) && bytes.Equal(key, f.keyPEM) {
		return f.current, nil
	}
	authorities, err := parseCertificates(f.ca, ca)
	if err != nil {
		return f.current, err
	}
	identity, err := parseKeyPair(f.pair, own, key)
	if err != nil {
		return f.current, err
	}
	f.caPEM, f.ownPEM, f.keyPEM, f.current = ca, own, key, f.configure(authorities, identity)
	return f.current, nil
}

func parseCertificates(file config.Reference, text []byte) (*x509.CertPool, error) {
	if file.Name == "" {
		return nil, nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: %s holds no certificate; give a PEM file, with a line -----BEGIN CERTIFICATE-----", file.Where, file.Name)
	}
	return pool, nil
}

func parseKeyPair(pair config.KeyPair, own, key []byte) ([]tls.Certificate, error) {
	// The certificate by itself first, so that the right line is blamed.
	if pool, err := parseCertificates(pair.Cert, own); pool == nil {
		return nil, err
	}
	identity, err := tls.X509KeyPair(own, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w; give the key of the first certificate in cert_file, as PEM with no passphrase", pair.Key.Where, pair.Key.Name, err)
	}
	return []tls.Certificate{identity}, nil
}
