package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice-gitops/sluice/api"
)

const (
	// partSize bounds one part of a response.
	partSize = 64 << 10
	// requestSlowdown spaces the heartbeats of requests, since each cluster keeps several watches open.
	requestSlowdown = 3
)

// apiRequest is a request of the hub to the cluster's API server. The agent sends it as the identity that it would apply with.
type apiRequest struct {
	ServiceAccount string `json:"serviceAccount,omitempty"`
	Method         string `json:"method"`
	Path           string `json:"path"`
	Query          string `json:"query,omitempty"`
	Accept         string `json:"accept,omitempty"`
	ContentType    string `json:"contentType,omitempty"`
	Body           []byte `json:"body,omitempty"`
}

// responsePart is a part of the API server's response. The first has its status, and the others its body.
type responsePart struct {
	// Index counts from 0, so that no part can be repeated or left out.
	Index       int    `json:"index"`
	Status      int    `json:"status,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	Data        []byte `json:"data,omitempty"`
}

// slowdown is the factor for the time between a job's heartbeats.
func (j *job) slowdown() int64 {
	if j != nil && j.Request != nil {
		return requestSlowdown
	}
	return 1
}

// AddressOf returns the address of a member's agent.
func AddressOf(namespace string, spec *api.KustomizationSpec) Address {
	address := Address{Namespace: namespace, Cluster: spec.Member.Cluster}
	if config := spec.KubeConfig; config != nil && config.SecretRef != nil {
		address.Secret = config.SecretRef.Name
	}
	return address
}

// Tunnel returns a transport to the API server of a member that has an agent.
func (h *Hub) Tunnel(namespace string, spec *api.KustomizationSpec) http.RoundTripper {
	return tunnel{hub: h, address: AddressOf(namespace, spec), serviceAccount: spec.ServiceAccountName}
}

type tunnel struct {
	hub            *Hub
	address        Address
	serviceAccount string
}

// RoundTrip implements [http.RoundTripper].
func (t tunnel) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := &apiRequest{
		ServiceAccount: t.serviceAccount, Method: request.Method, Path: request.URL.Path, Query: request.URL.RawQuery,
		Accept: request.Header.Get("Accept"), ContentType: request.Header.Get("Content-Type"),
	}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		sent.Body, err = io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(request.Context())
	body, incoming := io.Pipe()
	first := make(chan *responsePart, 1)
	ended := make(chan error, 1)
	received := 0
	go func() {
		defer cancel()
		done, err := t.hub.dispatch(ctx, t.address, &job{Namespace: t.address.Namespace, Request: sent}, func(part *responsePart) error {
			if part.Index != received {
				return errUnreadable
			}
			received++
			if part.Index == 0 {
				first <- part
				return nil
			}
			_, err := incoming.Write(part.Data)
			return err
		})
		if err == nil && done.Error != "" {
			err = errors.New(done.Error)
		}
		incoming.CloseWithError(err)
		ended <- cmp.Or(err, io.ErrUnexpectedEOF)
		trySend(first, nil)
	}()
	head := <-first
	if head == nil {
		return nil, fmt.Errorf("cluster %s: %w", t.address.Cluster, <-ended)
	}
	return &http.Response{
		StatusCode: head.Status, Header: http.Header{"Content-Type": {head.ContentType}}, ContentLength: -1,
		Body: responseBody{body, cancel}, Request: request,
	}, nil
}

// responseBody ends its job when it is closed.
type responseBody struct {
	*io.PipeReader
	cancel func()
}

func (b responseBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}

// forward sends a request of the hub to the API server, and the response back.
func (a Agent) forward(ctx context.Context, sent *job, hub *hubClient) {
	var done outcome
	if err := a.copyResponse(ctx, sent, hub); err != nil {
		done.Error = err.Error()
	}
	_, _ = hub.call(ctx, request{Verb: verbFinish, Outcome: &done}) // without it, the hub's request times out
}

func (a Agent) copyResponse(ctx context.Context, sent *job, hub *hubClient) error {
	asked := sent.Request
	if asked.Method != http.MethodGet && asked.Method != http.MethodPut {
		return errors.New("an agent forwards only reads and updates")
	}
	var access api.KustomizationSpec
	access.ServiceAccountName = asked.ServiceAccount
	cluster, err := a.Targets.For(ctx, sent.Namespace, &access)
	if err != nil {
		return err
	}
	header := http.Header{"Accept": {asked.Accept}, "Content-Type": {asked.ContentType}}
	response, err := cluster.Send(ctx, asked.Method, url.URL{Path: asked.Path, RawQuery: asked.Query}, header, asked.Body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	part := responsePart{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type")}
	buffer := make([]byte, partSize)
	for {
		if _, err := hub.call(ctx, request{Verb: verbRespond, Part: &part}); err != nil {
			return err
		}
		n, err := io.ReadAtLeast(response.Body, buffer, 1)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		part = responsePart{Index: part.Index + 1, Data: buffer[:n]}
	}
}
