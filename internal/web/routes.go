package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/store"
)

const (
	apiRoot = "/api/v1/"
	// answerTimeout bounds the work for one request, its wait for a turn included.
	answerTimeout = 30 * time.Second
)

// routes is the API.
type routes struct {
	records  Records
	guard    *Guard
	stopping <-chan struct{}
}

// call is one request, from an identified reader.
type call struct {
	*routes
	*http.Request
	reader *reader
}

func (rs *routes) register(mux *http.ServeMux) {
	for pattern, handler := range map[string]http.HandlerFunc{
		"overview":                  answer(rs, call.overview),
		"objects":                   answer(rs, call.objects),
		"runs":                      answer(rs, inTurn(call.runs)),
		"changes":                   answer(rs, inTurn(call.changes)),
		"runs/{id}":                 answer(rs, inTurn(call.run)),
		"runs/{id}/patches":         answer(rs, inTurn(call.grid)),
		"runs/{id}/patches/{index}": answer(rs, inTurn(call.cell)),
		"runs/{id}/blame":           answer(rs, inTurn(call.blame)),
		"runs/{id}/explain":         answer(rs, inTurn(call.explain)),
		"runs/{id}/diff":            answer(rs, inTurn(call.diff)),
	} {
		mux.Handle("GET "+apiRoot+pattern, handler)
	}
	mux.HandleFunc("GET /api/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, statusError{http.StatusNotFound, "the API has no such route"})
	})
}

// answer returns a handler that identifies the reader, calls find, and sends its result as JSON.
func answer[Document any](rs *routes, find func(call) (Document, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		reader, err := rs.guard.identify(r)
		if err != nil {
			fail(w, err)
			return
		}
		document, err := find(call{rs, r, reader})
		if reader.err != nil { // the answer would lack whatever could not be checked
			err = reader.err
		}
		if err != nil {
			fail(w, err)
			return
		}
		send(w, http.StatusOK, document)
	}
}

// inTurn makes find wait for [Records.Borrow].
func inTurn[Document any](find func(call) (Document, error)) func(call) (Document, error) {
	return func(c call) (none Document, err error) {
		done, err := c.records.Borrow(c.Context())
		if err != nil {
			return none, err
		}
		defer done()
		return find(c)
	}
}

// statusError is an error with its HTTP status.
type statusError struct {
	status int
	why    string
}

func (r statusError) Error() string { return r.why }

// failure is the body of every answer but 200.
type failure struct {
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, err error) {
	status := statusOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	send(w, status, failure{err.Error()})
}

func statusOf(err error) int {
	var refused statusError
	switch {
	case errors.As(err, &refused):
		return refused.status
	case errors.As(err, new(view.HiddenError)):
		return http.StatusForbidden
	case errors.As(err, new(view.NotFoundError)), errors.As(err, new(history.NoRenderError)), errors.Is(err, store.ErrNoRun):
		return http.StatusNotFound
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func send[Document any](w http.ResponseWriter, status int, document Document) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(document) // the caller has gone
}
