package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// proxy stands between sluice and the API server, so that a test can act at an
// exact point of an apply.
type proxy struct {
	*httptest.Server
	upstream http.Handler
	hooks    sync.Map // "METHOD path" to http.HandlerFunc
	dryRuns  sync.Map // the paths that have had one
	sent     sync.Map // "METHOD path" to *atomic.Int64, without dry runs
}

func startProxy(config *rest.Config, kubeconfig string) (*proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	rewrite := func(request *httputil.ProxyRequest) {
		request.SetURL(target)
		request.Out.Header.Del("Authorization")
	}
	p := &proxy{upstream: &httputil.ReverseProxy{Rewrite: rewrite, Transport: transport, FlushInterval: -1, ErrorLog: quiet}}
	token := rand.Text()
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// A client stops sending at a refusal, and ReverseProxy would wait for the rest for good.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.route(r).ServeHTTP(w, r)
	}))
	p.EnableHTTP2, p.Config.ErrorLog = true, quiet
	p.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})
	return p, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"sluice": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "proxy", AuthInfo: "sluice"}},
		CurrentContext: "test",
	}, kubeconfig)
}

func (p *proxy) route(r *http.Request) http.Handler {
	if r.URL.Query().Has("dryRun") {
		p.dryRuns.Store(r.URL.Path, nil)
		return p.upstream
	}
	p.counter(r.Method, r.URL.Path).Add(1)
	if hook, ok := p.hooks.LoadAndDelete(r.Method + " " + r.URL.Path); ok {
		return hook.(http.HandlerFunc)
	}
	return p.upstream
}

func (p *proxy) counter(method, path string) *atomic.Int64 {
	counter, _ := p.sent.LoadOrStore(method+" "+path, &atomic.Int64{})
	return counter.(*atomic.Int64)
}

// count returns the number of such requests since the last call.
func (p *proxy) count(method, path string) int { return int(p.counter(method, path).Swap(0)) }

// once has hook answer the next such request that is no dry run.
func (p *proxy) once(method, path string, hook http.HandlerFunc) {
	p.hooks.Store(method+" "+path, hook)
}

// held is a request that the proxy stops before the API server sees it.
type held struct{ arrived, released chan struct{} }

func (p *proxy) hold(method, path string) held {
	request := held{make(chan struct{}), make(chan struct{})}
	p.once(method, path, func(w http.ResponseWriter, r *http.Request) {
		close(request.arrived)
		select {
		case <-request.released:
			p.upstream.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	return request
}

func (h held) await(t *testing.T) {
	t.Helper()
	select {
	case <-h.arrived:
	case <-patience(t).Done():
		t.Fatal("sluice never sent the request")
	}
}

func (h held) release() { close(h.released) }
