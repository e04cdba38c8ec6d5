package kustomize

import (
	"encoding/json"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
)

// draftSlot carries a render from build to patch to namespace.
var draftSlot = stages.Slot[draft](stages.DraftSlot)

// OutputSlot holds what kustomize would print, for postbuild.
var OutputSlot = stages.Slot[Output](stages.KustomizedSlot)

// Output is a finished kustomize build.
type Output struct {
	Documents []Document `json:"documents"`
	// NextID is the first id that no object of the run has had.
	NextID stages.ObjectID `json:"nextID"`
}

// Document is one object of an [Output].
type Document struct {
	ID stages.ObjectID `json:"id"`
	// File is where the object was loaded or generated.
	File string          `json:"file"`
	Part Part            `json:"part,omitempty"`
	JSON json.RawMessage `json:"json"`
}

// draft is a render between two stages.
type draft struct {
	Root    *level          `json:"root"`
	Objects []draftObject   `json:"objects"`
	Specs   *fieldSpecs     `json:"fieldSpecs,omitempty"`
	Vars    []boundVar      `json:"vars,omitempty"`
	Schema  *schema         `json:"schema,omitempty"`
	NextID  stages.ObjectID `json:"nextID"`
}

type draftObject struct {
	ID   stages.ObjectID `json:"id"`
	File string          `json:"file"`
	Part Part            `json:"part,omitempty"`
	Node draftNode       `json:"node"`
}

// draftNode is a YAML node with all that a transformer can see. Printing and
// parsing it again would change tags and styles, and with them results.
type draftNode struct {
	Kind    yaml.Kind   `json:"k,omitempty"` // omitted for a scalar
	Style   yaml.Style  `json:"s,omitempty"`
	Tag     *string     `json:"t,omitempty"` // omitted for a string
	Value   string      `json:"v,omitempty"`
	Head    string      `json:"h,omitempty"` // comments can hold a merge strategy
	Line    string      `json:"l,omitempty"`
	Content []draftNode `json:"c,omitempty"`
	// Same, if set, is the number of an earlier node that this one is. Kustomize
	// puts one node in all the fields that a label goes to, and edits it in place.
	Same int `json:"same,omitempty"`
}

// freezer numbers nodes in the order that it meets them.
type freezer map[*yaml.Node]int

func (f freezer) freeze(node *yaml.Node) draftNode {
	if number, met := f[node]; met {
		return draftNode{Same: number}
	}
	f[node] = len(f) + 1
	frozen := draftNode{Style: node.Style, Value: node.Value, Head: node.HeadComment, Line: node.LineComment}
	if node.Kind != yaml.ScalarNode {
		frozen.Kind = node.Kind
	}
	if node.Tag != yaml.NodeTagString {
		frozen.Tag = &node.Tag
	}
	frozen.Content = make([]draftNode, len(node.Content))
	for i, child := range node.Content {
		frozen.Content[i] = f.freeze(child)
	}
	return frozen
}

// thawer lists nodes in the order that a freezer met them.
type thawer []*yaml.Node

func (t *thawer) thaw(n draftNode) *yaml.Node {
	if n.Same != 0 {
		return (*t)[n.Same-1]
	}
	node := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: yaml.NodeTagString, Value: n.Value, HeadComment: n.Head, LineComment: n.Line}
	*t = append(*t, node)
	if n.Kind == 0 {
		node.Kind = yaml.ScalarNode
	}
	if n.Tag != nil {
		node.Tag = *n.Tag
	}
	for _, child := range n.Content {
		node.Content = append(node.Content, t.thaw(child))
	}
	return node
}

func (r *Render) resume(payloads *stages.Payloads) error {
	if r.stage == stages.Build {
		return nil
	}
	saved, err := draftSlot.Get(r.ctx, payloads)
	if err != nil {
		r.fault = err
		return err
	}
	if err := r.useSchema(saved.Schema); err != nil {
		return err
	}
	r.root, r.nextID = saved.Root, saved.NextID
	r.pile = &pile{specs: saved.Specs, vars: saved.Vars}
	var nodes thawer
	for _, frozen := range saved.Objects {
		res := &resource.Resource{RNode: *yaml.NewRNode(nodes.thaw(frozen.Node))}
		r.pile.objects = append(r.pile.objects, &object{id: frozen.ID, file: frozen.File, part: frozen.Part, res: res, key: keyOf(res)})
	}
	return nil
}

func (r *Render) suspend(payloads *stages.Payloads) error {
	if r.output != nil {
		return OutputSlot.Put(r.ctx, payloads, *r.output)
	}
	if r.stage != stages.Build && len(r.trace.Steps) == 0 {
		return nil // the draft is as it was
	}
	saved := draft{Root: r.root, Specs: r.pile.specs, Vars: r.pile.vars, Schema: r.schema, NextID: r.nextID}
	nodes := freezer{}
	for _, o := range r.pile.objects {
		saved.Objects = append(saved.Objects, draftObject{ID: o.id, File: o.file, Part: o.part, Node: nodes.freeze(o.res.YNode())})
	}
	return draftSlot.Put(r.ctx, payloads, saved)
}
