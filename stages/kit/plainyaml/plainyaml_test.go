package plainyaml

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// maker makes up values near the edges of what is taken.
type maker struct{ *rand.Rand }

func pick[T any](m maker, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m maker) word() string {
	text := pick(m, "a", "a", "b", "Z", "/", "_", "./")
	for range m.IntN(4) {
		text += pick(m, "a", "B", "0", "1", "9", "-", ".", "/", ":", "_", ",", "=", "@")
	}
	return text
}

func (m maker) text() string {
	if m.IntN(4) > 0 {
		return m.word()
	}
	odd := func() string {
		return pick(m, "", "", "", "on", "N", "Null", "~", "true", "1.10", "0755", "0o7", "1e3", "1_0", "1:20", "12", "-0", "2001-01-01", "1h", "<<", "=", ".5", ".inf",
			" ", "#", ": ", "- ", "-", "?", "*", "&", "!", "'", `"`, `\`, "{", "]", "|", ">", "%", "---", "...", "\n", "\t", "é", "\x7f", strings.Repeat("long", 31), m.word())
	}
	return odd() + odd()
}

func (m maker) object(depth int) map[string]any {
	fields := map[string]any{}
	for range m.IntN(4) {
		fields[pick(m, m.word, m.word, m.word, m.text)()] = m.value(depth - 1)
	}
	return fields
}

func (m maker) value(depth int) any {
	switch kind := m.IntN(8); {
	case kind == 0 && depth > 0:
		return m.object(depth)
	case kind == 1 && depth > 0:
		return []any{m.value(depth - 1), m.object(depth - 1)}[:m.IntN(3)]
	case kind == 2:
		return pick[any](m, nil, true, false, 0.5, int64(0), int64(-7), int64(80), int64(999_999), int64(1_000_000), int64(1)<<62)
	}
	return m.text()
}

// disturb gives nodes the tags and styles that transformers can leave.
func (m maker) disturb(node *kyaml.Node) {
	if m.IntN(8) == 0 {
		node.Tag = pick(m, "", "", kyaml.NodeTagString, kyaml.NodeTagInt, kyaml.NodeTagBool, kyaml.NodeTagNull, kyaml.NodeTagMap)
	}
	if m.IntN(8) == 0 {
		node.Style = pick(m, 0, 0, kyaml.FlowStyle, kyaml.FlowStyle, kyaml.SingleQuotedStyle, kyaml.DoubleQuotedStyle, kyaml.LiteralStyle, kyaml.TaggedStyle)
	}
	for _, child := range node.Content {
		m.disturb(child)
	}
}

func forgetPlaces(node *kyaml.Node) *kyaml.Node {
	node.Line, node.Column = 0, 0
	for _, child := range node.Content {
		forgetPlaces(child)
	}
	return node
}

func TestEachShortcutGivesTheLibrarysResult(t *testing.T) {
	rounds := 50_000
	if suite.FewerSeeds() {
		rounds /= 10
	}
	var built, read int
	for seed := range uint64(rounds) {
		m := maker{rand.New(rand.NewPCG(seed, 0))}
		object := m.object(3)
		encoded, err := json.Marshal(object)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &object))
		parsed, err := kyaml.FromMap(object)
		if node, ok := Node(object); ok {
			built++
			require.NoError(t, err)
			require.Equal(t, forgetPlaces(parsed.YNode()), node, "%s", encoded)
		} else if err != nil {
			continue
		}

		m.disturb(parsed.YNode())
		if document, ok := Document(parsed.YNode()); ok {
			read++
			want, err := parsed.MarshalJSON()
			require.NoError(t, err, "%s", encoded)
			got, err := json.Marshal(document)
			require.NoError(t, err)
			require.Equal(t, string(want), string(got))
		}
	}
	require.Greater(t, min(built, read), rounds/3)
}

func TestAnEncoderPrintsAsTheLibraryDoes(t *testing.T) {
	rounds := 20_000
	if suite.FewerSeeds() {
		rounds /= 10
	}
	var encoder Encoder
	for seed := range uint64(rounds) {
		m := maker{rand.New(rand.NewPCG(seed, 0))}
		inner := m.object(3)
		inner[m.word()] = pick[any](m, strings.Repeat(m.text()+" folded ", 15), m.text()+"\n\n", " a\nb", map[string]any(nil), []any(nil), []any{[]any{m.text()}})
		object := m.object(3)
		object[m.word()] = pick[any](m, inner, []any{m.text(), inner}, []any{map[string]any{m.word(): []any{inner}}})
		want, wantErr := yaml.Marshal(object)
		got, err := encoder.Encode(object)
		require.Equal(t, wantErr, err)
		require.Equal(t, string(want), string(got))
	}
}
