package kustomize

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/filters/refvar"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/stages"
)

// boundVar is an entry of the deprecated vars field, and the object that it reads.
type boundVar struct {
	Var    types.Var        `json:"var"`
	Place  place            `json:"place"`
	Object *stages.ObjectID `json:"object,omitempty"`
}

func (acc *accumulator) addVar(v boundVar) error {
	if i := slices.IndexFunc(acc.vars, func(known boundVar) bool { return known.Var.Name == v.Var.Name }); i >= 0 {
		return v.Place.wrap(fmt.Errorf("the var %s is already defined, at %s", v.Var.Name, acc.vars[i].Place.At))
	}
	acc.vars = append(acc.vars, v)
	return nil
}

// bindVars binds each var to its object now, since overlays may rename the object.
func (r *Render) bindVars(l *level, acc *accumulator) error {
	for i, v := range l.Kustomization.Vars {
		id := resid.NewResIdWithNamespace(v.ObjRef.GVK(), v.ObjRef.Name, v.ObjRef.Namespace)
		matches := id.GvknEquals
		if id.Namespace != "" || id.IsClusterScoped() {
			matches = id.Equals
		}
		v.Defaulting()
		bound := boundVar{Var: v, Place: l.entry("vars", i)}
		switch found := acc.byID(matches); {
		case len(found) > 1:
			return bound.Place.wrap(fmt.Errorf("the var %s could mean %s or %s", v.Name, found[0], found[1]))
		case len(found) == 1:
			bound.Object = &found[0].id
		}
		if err := acc.addVar(bound); err != nil {
			return err
		}
	}
	return nil
}

func (r *Render) resolveVars() error {
	if len(r.acc.vars) == 0 {
		return nil
	}
	values := map[string]any{}
	for _, v := range r.acc.vars {
		i := slices.IndexFunc(r.acc.objects, func(o *object) bool { return v.Object != nil && o.id == *v.Object })
		if i < 0 {
			return v.Place.wrap(fmt.Errorf("the var %s names an object that is not in the build", v.Var.Name))
		}
		source := r.acc.objects[i]
		field := v.Var.FieldRef.FieldPath
		value, err := source.res.GetFieldValue(field)
		if err != nil {
			return v.Place.wrap(fmt.Errorf("the var %s reads %s, which %s does not have", v.Var.Name, field, source))
		}
		values[v.Var.Name] = value
	}
	replacer := refvar.MakePrimitiveReplacer(map[string]int{}, values)
	return r.onEach(stages.StepVars, place{Origin: r.acc.vars[0].Place.Origin, Field: "vars"}, r.acc.objects, func(o *object) error {
		for _, spec := range r.acc.specs.orDefault().VarReference {
			if err := o.res.ApplyFilter(refvar.Filter{MappingFunc: replacer, FieldSpec: spec}); err != nil {
				return err
			}
		}
		return nil
	})
}
