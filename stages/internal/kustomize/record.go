package kustomize

import (
	"cmp"

	"sigs.k8s.io/kustomize/api/resource"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// step is a step of the trace that is in progress.
type step struct {
	stages.Step
	place place
	acc   *accumulator
}

func (r *Render) begin(l *level, acc *accumulator, kind stages.StepKind, at place) *step {
	stages.WorkOn(r.ctx, cmp.Or(at.At.Path(), l.File))
	return &step{
		Step:  stages.Step{Stage: r.stage, Kind: kind, Field: at.Field, At: at.At, Sees: acc.first, Within: l.within},
		place: at,
		acc:   acc,
	}
}

// end adds a step to the trace. It omits a step that no setting asked for and that changed nothing.
func (r *Render) end(s *step, err error) error {
	if err == nil {
		err = r.ctx.Err()
	}
	s.Failed = err != nil
	s.Rehearsed = r.deferredErr != nil
	if s.Failed || s.Field != "" || len(s.Effects) > 0 {
		r.trace.Steps = append(r.trace.Steps, s.Step)
	}
	return s.place.wrap(err)
}

// observe runs work, and records its effects on objects. Work must not change or empty any other object.
func (r *Render) observe(s *step, objects []*object, work func() error) error {
	for _, o := range objects {
		if o.seen == nil {
			o.seen = r.snapshot(o.res, nil)
		}
	}
	if err := catchPanic(work); err != nil {
		return err
	}
	deleted := false
	for _, o := range objects {
		if o.res.IsNilOrEmpty() {
			s.Effects = append(s.Effects, stages.Effect{Object: o.id, Deleted: true})
			deleted = true
		} else {
			s.compare(o, r.snapshot(o.res, o.seen))
		}
	}
	if deleted {
		s.acc.objects = filter(s.acc.objects, func(o *object) bool { return !o.res.IsNilOrEmpty() })
		s.acc.index = nil
	}
	return nil
}

func (s *step) compare(o *object, now map[string]any) {
	if changes := jsondoc.Diff(o.seen, now); len(changes) > 0 {
		s.Effects = append(s.Effects, stages.Effect{Object: o.id, Changes: changes})
		o.seen = now
		if keyOf(o.res) != o.key {
			o.key = keyOf(o.res)
			s.acc.index = nil
		}
	}
}

// create adds a new object to the step's accumulator.
func (r *Render) create(s *step, res *resource.Resource, file string) error {
	if r.nextID >= MaxObjects {
		return tooManyObjects(file)
	}
	o := &object{id: r.nextID, file: file, res: res, key: keyOf(res), seen: r.snapshot(res, nil)}
	if err := s.acc.add(o); err != nil {
		return err
	}
	r.nextID++
	s.Effects = append(s.Effects, stages.Effect{Object: o.id, Created: o.seen})
	return nil
}
