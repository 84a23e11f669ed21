package daemon

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"

	"k8s.io/client-go/util/cert"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/mirror"
)

// privateMirror is the mirror's second server, which demands credentials.
type privateMirror struct {
	handler *mirror.Private
	ca      []byte
}

func servePrivateMirror(ctx context.Context, m *mirror.Mirror) (*privateMirror, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(layout.ServiceAddress, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", layout.PrivateMirrorTCP)
	if err != nil {
		return nil, err
	}
	// The chain is the server's certificate, and then its CA's.
	_, ca := pem.Decode(chain)
	p := &privateMirror{handler: mirror.NewPrivate(m), ca: ca}
	go func() {
		err := http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), p.handler)
		slog.Error("The private mirror has stopped", "err", err)
	}()
	return p, nil
}

func (p *privateMirror) describe(context.Context, control.None) (control.PrivateMirror, error) {
	return control.PrivateMirror{
		URL: "https://" + layout.PrivateMirrorTCP, Username: mirror.Username, Password: mirror.Password,
		CA: p.ca, Served: p.handler.Served(),
	}, nil
}
