package main

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// remoteNamespace is what the Fleet renders for all clusters. It is as long as an [appName], since protobuf records lengths.
const remoteNamespace = "app-here"

// remotes simulates clusters on one API server. Each has a TLS endpoint of its
// own, which turns [remoteNamespace] into the namespace that has the cluster's name.
type remotes struct {
	server      *url.URL
	transport   http.RoundTripper
	endpoints   []*httptest.Server
	connections atomic.Int64
}

// add returns the kubeconfig of a new cluster.
func (r *remotes) add(name string) ([]byte, error) {
	quiet := log.New(io.Discard, "", 0) // watches end when the hub stops
	// Sluice tells clusters apart by the UIDs of kube-system and of its CRD, so each has its own, or none.
	paths := strings.NewReplacer(remoteNamespace, name, metav1.NamespaceSystem, name, "kustomizations.kustomize.toolkit.fluxcd.io", "absent")
	endpoint := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: r.transport, ErrorLog: quiet,
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL.Path = paths.Replace(out.URL.Path)
			request.SetURL(r.server)
			out.Header.Del("Accept-Encoding")
			out.Header.Del("Authorization")
			if out.Body != nil {
				out.Body = renaming{out.Body, remoteNamespace, name}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			response.Body = renaming{response.Body, name, remoteNamespace}
			return nil
		},
	})
	endpoint.EnableHTTP2 = true
	endpoint.Config.ErrorLog = quiet
	endpoint.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		r.connections.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	endpoint.StartTLS()
	r.endpoints = append(r.endpoints, endpoint)
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: endpoint.URL, CertificateAuthorityData: loopback.Server{Server: endpoint}.CA()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: "token-of-" + name}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

func (r *remotes) close() {
	for _, endpoint := range r.endpoints {
		endpoint.CloseClientConnections()
		endpoint.Close()
	}
}

// renaming replaces a name within each read. The objects are small, so one read has all of one.
type renaming struct {
	io.ReadCloser
	from, to string
}

func (r renaming) Read(buffer []byte) (int, error) {
	n, err := r.ReadCloser.Read(buffer)
	copy(buffer, bytes.ReplaceAll(buffer[:n], []byte(r.from), []byte(r.to)))
	return n, err
}
