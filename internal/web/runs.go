package web

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/store"
)

func (c call) runs() (view.Listing, error) {
	return list(c, c.records.Runs, view.ListRuns)
}

func (c call) changes() (view.Listing, error) {
	return list(c, c.records.Changes, view.ListChanges)
}

func list[Row any](c call, find func(context.Context, history.Query) ([]Row, error), listingOf func([]Row) view.Listing) (view.Listing, error) {
	query, err := parseQuery(c.URL.Query())
	if err != nil {
		return view.Listing{}, statusError{http.StatusBadRequest, err.Error()}
	}
	if owner := query.Owner; owner.Kind != "" && owner.Namespace != "" && owner.Name != "" && !c.reader.mayGet(owner) {
		return view.Listing{}, view.HiddenError{Object: owner.String()} // an empty list would say that it has no run
	}
	query.Allows = c.reader.mayGet
	query.Visible = c.reader.maySee
	rows, err := find(c.Context(), query)
	if err == nil && len(rows) > maxRows {
		err = statusError{http.StatusBadRequest, fmt.Sprintf("more than %d match: narrow the query, or give a limit", maxRows)}
	}
	listing := listingOf(rows)
	if err == nil {
		listing.InGap, err = c.records.InGap(c.Context(), query)
	}
	return listing, err
}

func (c call) run() (view.Run, error) {
	run, err := c.readable(c.PathValue("id"))
	if err != nil {
		return view.Run{}, err
	}
	brought, err := c.records.Commits(c.Context(), run)
	return view.ShowRun(run, brought), err
}

func (c call) readable(id string) (store.Run, error) {
	run, err := c.records.Run(c.Context(), id)
	if err == nil && !c.reader.mayGet(run.First().Object) {
		return nil, view.HiddenError{Object: "the object of run " + id}
	}
	return run, err
}

// scope returns the run id and, if the call asks for them, those below it that the reader may see.
func (c call) scope(id string) (view.Scope, error) {
	if _, err := c.readable(id); err != nil {
		return view.Scope{}, err
	}
	report, err := c.records.Report(c.Context(), id, c.FormValue("below") == "true", c.reader.mayGet)
	return view.Scope{Report: report, Within: c.FormValue("in"), Field: c.FormValue("field"), Visible: c.reader.maySee}, err
}

func (c call) grid() (view.Grid, error) {
	scope, err := c.scope(c.PathValue("id"))
	if err != nil {
		return view.Grid{}, err
	}
	if scope.ReachesBelow() {
		family, err := c.records.Report(c.Context(), c.PathValue("id"), true, c.reader.mayGet)
		if err == nil {
			scope.Report = family
		} else if statusOf(err) != http.StatusNotFound {
			return view.Grid{}, err
		}
	}
	return scope.Grid(), nil
}

func (c call) cell() (view.Explanation, error) {
	index, err := strconv.Atoi(c.PathValue("index"))
	if err != nil {
		return view.Explanation{}, statusError{http.StatusBadRequest, "a patch is named by its index, from 0"}
	}
	scope, err := c.scope(c.PathValue("id"))
	if err != nil {
		return view.Explanation{}, err
	}
	return scope.Cell(index, c.FormValue("object"))
}

func (c call) blame() (view.Blame, error) {
	scope, err := c.scope(c.PathValue("id"))
	if err != nil {
		return view.Blame{}, err
	}
	return scope.Blame(c.FormValue("object"))
}

func (c call) explain() (view.Explanations, error) {
	scope, err := c.scope(c.PathValue("id"))
	switch object := c.FormValue("object"); {
	case err != nil:
		return view.Explanations{}, err
	case object != "":
		return scope.ExplainObject(object)
	}
	return scope.Explain(c.FormValue("subject"))
}

// fromNothing, in place of a run, makes every object a new one.
const fromNothing = "nothing"

func (c call) diff() (comparison view.Comparison, err error) {
	comparison.From = c.FormValue("from")
	comparison.To = c.PathValue("id")
	after, err := c.scope(comparison.To)
	if err == nil && comparison.From == "" {
		comparison.From, err = c.records.Before(c.Context(), comparison.To)
	}
	if err != nil {
		return comparison, err
	}
	if comparison.From == fromNothing {
		comparison.From = ""
		comparison.Comparison = diff.CompareFiltered(after.Visible, nil, after.Records())
		return comparison, nil
	}
	before, err := c.scope(comparison.From)
	if err == nil {
		comparison.Comparison = diff.CompareFiltered(after.Visible, before.Records(), after.Records())
	}
	return comparison, err
}
