package chartreads

import (
	"strings"
	"text/template/parse"
)

// argument is an operand with the expression that it came from.
type argument struct {
	operand
	node parse.Node
}

// literal returns the argument's text, if it is a string in the template.
func (a argument) literal() (text string, isLiteral bool) {
	if node, isString := a.node.(*parse.StringNode); isString {
		return node.Text, true
	}
	return "", false
}

func readAll(arguments []argument) {
	for _, a := range arguments {
		a.readWhole()
	}
}

// anyOf stands for a function that tests its arguments, and may return one.
func anyOf(arguments []argument) (result operand) {
	for _, a := range arguments {
		a.test()
		result = union(result, a.operand)
	}
	return result
}

// call returns what a function's result may stand for.
func (f frame) call(function string, arguments []argument) operand {
	if len(arguments) == 0 {
		return operand{}
	}
	first := arguments[0]
	last := arguments[len(arguments)-1]
	switch function {
	case "and", "or", "default", "coalesce", "ternary", "required":
		return anyOf(arguments)
	case "not", "empty", "kindIs", "typeIs":
		anyOf(arguments)
		return operand{}
	case "deepCopy", "mustDeepCopy":
		return first.operand
	case "index", "get":
		return descend(first.operand, arguments[1:])
	case "hasKey":
		descend(first.operand, arguments[1:])
		return operand{}
	case "dict":
		return newDict(arguments)
	case "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite":
		if strings.HasPrefix(first.node.String(), "dict") { // nothing else refers to a new dict, so only the result has the merged fields
			return anyOf(arguments)
		}
	case "include":
		if name, isLiteral := first.literal(); isLiteral {
			f.include(name, last.operand)
		} else {
			first.readWhole()
			f.includeAny(first.node, last.operand)
		}
		return operand{}
	case "tpl":
		first.readWhole()
		f.tplDots[last.identity()] = last.operand
		return operand{}
	}
	readAll(arguments)
	return operand{}
}

func descend(from operand, keys []argument) operand {
	for _, key := range keys {
		name, isLiteral := key.literal()
		if !isLiteral {
			from.readWhole()
			readAll(keys)
			return operand{}
		}
		from = from.field(name)
	}
	return from
}

func newDict(arguments []argument) operand {
	dict := operand{fields: map[string]operand{}}
	for i := 0; i+1 < len(arguments); i += 2 {
		key, isLiteral := arguments[i].literal()
		value := arguments[i+1].operand
		if !isLiteral {
			readAll(arguments[i : i+2])
		} else if !value.isZero() {
			dict.fields[key] = union(dict.fields[key], value)
		}
	}
	return dict
}
