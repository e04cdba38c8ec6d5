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

// draftNode is a YAML node with all that a transformer can see. Printing and parsing the node again
// would change its tags and styles, and so change results.
type draftNode struct {
	Kind    yaml.Kind   `json:"k,omitempty"` // omitted for a scalar
	Style   yaml.Style  `json:"s,omitempty"`
	Tag     *string     `json:"t,omitempty"` // omitted for a string
	Value   string      `json:"v,omitempty"`
	Head    string      `json:"h,omitempty"` // comments can hold a merge strategy
	Line    string      `json:"l,omitempty"`
	Content []draftNode `json:"c,omitempty"`
	// Same, if set, is the number of an earlier node that this node is identical to. Kustomize shares one
	// node among all the fields that a label goes to, and edits that node in place.
	Same int `json:"same,omitempty"`
}

// nodeEncoder converts nodes to draft nodes, and numbers them in the order of their first visit.
type nodeEncoder map[*yaml.Node]int

func (e nodeEncoder) encode(node *yaml.Node) draftNode {
	if number, seen := e[node]; seen {
		return draftNode{Same: number}
	}
	e[node] = len(e) + 1
	encoded := draftNode{Style: node.Style, Value: node.Value, Head: node.HeadComment, Line: node.LineComment}
	if node.Kind != yaml.ScalarNode {
		encoded.Kind = node.Kind
	}
	if node.Tag != yaml.NodeTagString {
		encoded.Tag = &node.Tag
	}
	encoded.Content = make([]draftNode, len(node.Content))
	for i, child := range node.Content {
		encoded.Content[i] = e.encode(child)
	}
	return encoded
}

// nodeDecoder is the inverse of nodeEncoder. It lists the decoded nodes in order of their numbers.
type nodeDecoder []*yaml.Node

func (d *nodeDecoder) decode(n draftNode) *yaml.Node {
	if n.Same != 0 {
		return (*d)[n.Same-1]
	}
	node := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: yaml.NodeTagString, Value: n.Value, HeadComment: n.Head, LineComment: n.Line}
	*d = append(*d, node)
	if n.Kind == 0 {
		node.Kind = yaml.ScalarNode
	}
	if n.Tag != nil {
		node.Tag = *n.Tag
	}
	for _, child := range n.Content {
		node.Content = append(node.Content, d.decode(child))
	}
	return node
}

// resume loads the draft that the previous stage saved.
func (r *Render) resume(payloads *stages.Payloads) error {
	if r.stage == stages.Build {
		return nil
	}
	saved, err := draftSlot.Get(r.ctx, payloads)
	if err != nil {
		r.storeErr = err
		return err
	}
	if err := r.useSchema(saved.Schema); err != nil {
		return err
	}
	r.root = saved.Root
	r.nextID = saved.NextID
	r.acc = &accumulator{specs: saved.Specs, vars: saved.Vars}
	var nodes nodeDecoder
	for _, encoded := range saved.Objects {
		res := &resource.Resource{RNode: *yaml.NewRNode(nodes.decode(encoded.Node))}
		r.acc.objects = append(r.acc.objects, &object{id: encoded.ID, file: encoded.File, part: encoded.Part, res: res, key: keyOf(res)})
	}
	return nil
}

// suspend saves the output of a finished render, or else the draft for the next stage.
func (r *Render) suspend(payloads *stages.Payloads) error {
	if r.output != nil {
		return OutputSlot.Put(r.ctx, payloads, *r.output)
	}
	if r.stage != stages.Build && len(r.trace.Steps) == 0 {
		return nil // the draft is as it was
	}
	saved := draft{Root: r.root, Specs: r.acc.specs, Vars: r.acc.vars, Schema: r.schema, NextID: r.nextID}
	nodes := nodeEncoder{}
	for _, o := range r.acc.objects {
		saved.Objects = append(saved.Objects, draftObject{ID: o.id, File: o.file, Part: o.part, Node: nodes.encode(o.res.YNode())})
	}
	return draftSlot.Put(r.ctx, payloads, saved)
}
