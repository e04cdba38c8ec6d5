package jsondoc_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func TestDiff(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want string }{
		"equal documents have no changes": {`{"a":[1,{"b":null}]}`, `{"a":[1,{"b":null}]}`, `null`},
		"a new map is listed leaf by leaf": {
			`{}`, `{"a":{"b/c":1,"d":{}}}`,
			`[{"op":"add","field":"/a/b~1c","to":1},{"op":"add","field":"/a/d","to":{}}]`,
		},
		"a number is not its text": {`{"a":1}`, `{"a":"1"}`, `[{"op":"replace","field":"/a","from":1,"to":"1"}]`},
		"an entry is followed when a merge moves it": {
			`{"l":[{"name":"a"},{"name":"b","v":1}]}`, `{"l":[{"name":"b","v":2},{"name":"a"}]}`,
			`[{"op":"move","field":"/l/0","index":1},{"op":"replace","field":"/l/0/v","from":1,"to":2}]`,
		},
		"an entry put first leaves the rest alone": {`{"l":["a","b"]}`, `{"l":["z","a","b"]}`, `[{"op":"add","field":"/l/0","to":"z"}]`},
		"entries are removed from the end first": {
			`{"l":["a","b","c"]}`, `{"l":["b"]}`,
			`[{"op":"remove","field":"/l/2","from":"c"},{"op":"remove","field":"/l/0","from":"a"}]`,
		},
		"a renamed entry is changed in place": {
			`{"l":[{"name":"a"}]}`, `{"l":[{"name":"p-a"}]}`, `[{"op":"replace","field":"/l/0/name","from":"a","to":"p-a"}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			before, err := jsondoc.Document([]byte(c.before))
			require.NoError(t, err)
			after, err := jsondoc.Document([]byte(c.after))
			require.NoError(t, err)
			got, err := json.Marshal(jsondoc.Diff(before, after))
			require.NoError(t, err)
			require.JSONEq(t, c.want, string(got))
		})
	}
}
