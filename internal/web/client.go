package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/store"
)

// Client asks the API of a server.
type Client struct {
	root  *url.URL
	token string
}

// NewClient takes the URL of the page. The token may be empty.
func NewClient(address, token string) (*Client, error) {
	root, err := url.Parse(address)
	switch {
	case err != nil || root.Host == "" || !slices.Contains([]string{"http", "https"}, root.Scheme):
		return nil, errors.New("want a URL such as https://sluice.example.com")
	case token != "" && root.Scheme == "http" && !IsLoopback(root.Host):
		return nil, errors.New("a token would cross the network in the clear: use https, or kubectl port-forward")
	}
	return &Client{root.JoinPath(apiRoot), token}, nil
}

// Log lists runs, or what they changed.
func (c *Client) Log(ctx context.Context, query history.Query, changes bool) (view.Listing, error) {
	if changes {
		return get[view.Listing](ctx, c, encodeQuery(query), "changes")
	}
	return get[view.Listing](ctx, c, encodeQuery(query), "runs")
}

// Run returns a run with its events.
func (c *Client) Run(ctx context.Context, id string) (view.Run, error) {
	run, err := get[view.Run](ctx, c, nil, "runs", url.PathEscape(id))
	if err == nil && len(run.Events) == 0 {
		err = fmt.Errorf("run %q: %w", id, store.ErrNoRun)
	}
	return run, err
}

// Blame is [view.Scope.Blame] for a run and those below it.
func (c *Client) Blame(ctx context.Context, id, object, field, within string) (view.Blame, error) {
	return get[view.Blame](ctx, c, url.Values{"object": {object}, "field": {field}, "in": {within}, "below": {"true"}}, "runs", url.PathEscape(id), "blame")
}

// Explain is [view.Scope.Explain] for a run and those below it.
func (c *Client) Explain(ctx context.Context, id, subject, field, within string) (view.Explanations, error) {
	return get[view.Explanations](ctx, c, url.Values{"subject": {subject}, "field": {field}, "in": {within}, "below": {"true"}}, "runs", url.PathEscape(id), "explain")
}

// Diff compares two runs, or one run with the run applied before it.
func (c *Client) Diff(ctx context.Context, ids ...string) (diff.Comparison, error) {
	parameters := url.Values{"below": {"true"}, "from": ids[:len(ids)-1]}
	comparison, err := get[view.Comparison](ctx, c, parameters, "runs", url.PathEscape(ids[len(ids)-1]), "diff")
	return comparison.Comparison, err
}

// DiffOwn compares two runs without those below them. From may be "", for no objects.
func (c *Client) DiffOwn(ctx context.Context, from, to string) (diff.Comparison, error) {
	comparison, err := get[view.Comparison](ctx, c, url.Values{"from": {cmp.Or(from, fromNothing)}}, "runs", url.PathEscape(to), "diff")
	return comparison.Comparison, err
}

func get[Document any](ctx context.Context, c *Client, parameters url.Values, route ...string) (document Document, err error) {
	address := c.root.JoinPath(route...)
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return document, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	// A redirect could take the token to plain HTTP.
	response, err := (&http.Client{Timeout: 2 * answerTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}).Do(request)
	if err != nil {
		return document, err
	}
	defer response.Body.Close()
	body := json.NewDecoder(response.Body)
	body.UseNumber()
	if response.StatusCode == http.StatusOK {
		if err := body.Decode(&document); err == nil {
			return document, nil
		}
	}
	var failed failure
	if err := body.Decode(&failed); err == nil && failed.Error != "" {
		return document, errors.New(failed.Error)
	}
	return document, fmt.Errorf("%s answered %s, and not as the API of sluice does", c.root.Redacted(), response.Status)
}
