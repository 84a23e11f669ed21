package nodesetup

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

const (
	bootstrapToken = "abcdef.0123456789abcdef"
	password       = `pa"ss\ wörd`
	pauseImage     = "registry.k8s.io/pause:3.10.2"
)

// servers are what a booting node talks to: the metadata service, a download host, the API server and containerd.
type servers struct {
	sync.Mutex
	// ca is the certificate of all that use TLS.
	ca string
	// downloadStatus and pullError make downloads and pulls fail. signingSecret signs cluster-info.
	downloadStatus           int
	pullError, signingSecret string
	// corrupt damages the next download.
	corrupt bool

	metadataRequests, pulled []string
	reports                  []certificatesv1.CertificateSigningRequest
}

// startServers also points the fixture at the download host.
func startServers(t *testing.T, f *fixture) *servers {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(outsideIP, nil, nil)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	s := &servers{ca: string(certificate), signingSecret: bootstrapToken[7:]}
	locked := func(handle func(*testing.T, http.ResponseWriter, *http.Request)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { s.with(func() { handle(t, w, r) }) }
	}
	serveOutside(t, "80", &http.Server{Handler: locked(s.metadata)})
	serveOutside(t, "443", &http.Server{Handler: locked(s.download), TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}})
	serveOutside(t, "6443", &http.Server{Handler: locked(s.api), TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}})

	require.NoError(t, os.Mkdir("/run/containerd", 0o755))
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", "/run/containerd/containerd.sock")
	require.NoError(t, err)
	cri := &http.Server{Handler: locked(s.imageService), Protocols: new(http.Protocols)}
	cri.Protocols.SetUnencryptedHTTP2(true)
	serve(t, socket, cri)

	shell(t, "cd /tmp; echo plugin >ptp; chmod +x ptp; tar -czf plugins.tgz ptp")
	source := infrav1.DownloadSource{URL: "https://" + outsideIP, SecretName: f.addSecret("downloads", "ca.crt", s.ca)}
	f.spec().Downloads = infrav1.Downloads{Kubernetes: source, CNIPlugins: infrav1.CNIPluginsSource{DownloadSource: source}}
	return s
}

// with runs f while no request is served.
func (s *servers) with(f func()) {
	s.Lock()
	defer s.Unlock()
	f()
}

func (s *servers) metadata(_ *testing.T, w http.ResponseWriter, r *http.Request) {
	s.metadataRequests = append(s.metadataRequests, r.URL.Path)
	if strings.HasSuffix(r.URL.Path, "network-config") {
		http.NotFound(w, r)
		return
	}
	fmt.Fprint(w, "the ", path.Base(r.URL.Path))
}

// download demands a login below /private.
func (s *servers) download(t *testing.T, w http.ResponseWriter, r *http.Request) {
	name, isChecksum := strings.CutSuffix(r.URL.Path, ".sha256")
	name, private := strings.CutPrefix(name, "/private")
	if _, given, _ := r.BasicAuth(); private && given != password {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if s.downloadStatus != 0 {
		w.WriteHeader(s.downloadStatus)
		return
	}
	file := "#!/bin/sh\necho " + name + "\necho " + pauseImage + "\n"
	if strings.HasSuffix(name, ".tgz") {
		file = content(t, "/tmp/plugins.tgz")
	}
	if isChecksum {
		file = fmt.Sprintf("%x  file\n", sha256.Sum256([]byte(file)))
	} else if s.corrupt {
		s.corrupt, file = false, file[1:]
	}
	fmt.Fprint(w, file)
}

func (s *servers) api(t *testing.T, w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		assert.Equal(t, "Bearer "+bootstrapToken, r.Header.Get("Authorization"))
		var csr certificatesv1.CertificateSigningRequest
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&csr))
		s.reports = append(s.reports, csr)
		return
	}
	kubeconfig := "clusters:\n- cluster:\n    certificate-authority-data: " + base64.StdEncoding.EncodeToString([]byte(s.ca)) + "\n"
	encode := base64.RawURLEncoding.EncodeToString
	header, mac := encode([]byte(`{"alg":"HS256","kid":"abcdef"}`)), hmac.New(sha256.New, []byte(s.signingSecret))
	mac.Write([]byte(header + "." + encode([]byte(kubeconfig))))
	signature := header + ".." + encode(mac.Sum(nil))
	assert.NoError(t, json.NewEncoder(w).Encode(corev1.ConfigMap{Data: map[string]string{"kubeconfig": kubeconfig, "jws-kubeconfig-" + bootstrapToken[:6]: signature}}))
}

// imageService has no image until one is pulled. The lab shows that containerd understands these calls.
func (s *servers) imageService(t *testing.T, w http.ResponseWriter, r *http.Request) {
	request, err := io.ReadAll(r.Body)
	assert.NoError(t, err)
	reply := []byte{0, 0, 0, 0, 0}
	if strings.HasSuffix(r.URL.Path, "/PullImage") {
		if s.pullError != "" {
			w.Header().Set("Grpc-Message", url.PathEscape(s.pullError))
			return
		}
		const headers = 5 + 3 + 3 // gRPC's, and those of two fields
		s.pulled, reply = append(s.pulled, string(request[headers:])), request
	}
	_, err = w.Write(reply)
	assert.NoError(t, err)
}
