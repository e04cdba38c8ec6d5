package chartreads

import (
	"maps"
	"strings"
	"text/template/parse"
)

// frame is a block of a template, with its dot and its variables.
type frame struct {
	*tracer
	dot       operand
	variables map[string]operand
}

func (f frame) block() frame {
	f.variables = maps.Clone(f.variables)
	return f
}

func (f frame) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.ActionNode:
			if result := f.pipeline(node.Pipe); len(node.Pipe.Decl) == 0 {
				result.readWhole()
			}
		case *parse.TemplateNode:
			f.include(node.Name, f.pipeline(node.Pipe))
		case *parse.IfNode:
			f.block().branch(&node.BranchNode)
		case *parse.WithNode:
			f.block().branch(&node.BranchNode)
		case *parse.RangeNode:
			f.block().branch(&node.BranchNode)
		}
	}
}

func (f frame) branch(node *parse.BranchNode) {
	result := f.pipeline(node.Pipe)
	result.test()
	f.block().list(node.ElseList)
	switch node.NodeType {
	case parse.NodeWith:
		f.dot = result
	case parse.NodeRange:
		result.readWhole()
		f.dot = operand{}
		for _, variable := range node.Pipe.Decl {
			f.variables[variable.Ident[0]] = operand{}
		}
	}
	f.list(node.List)
}

func (f frame) pipeline(pipe *parse.PipeNode) (result operand) {
	if pipe == nil {
		return result
	}
	var piped []argument
	for _, command := range pipe.Cmds {
		result = f.command(command, piped)
		if result.size(maxOperand) > maxOperand {
			result.readWhole()
			result = operand{}
		}
		piped = []argument{{operand: result, node: command}}
	}
	for _, variable := range pipe.Decl {
		if pipe.IsAssign { // a loop may carry the new value to any use
			result.readWhole()
		} else {
			f.variables[variable.Ident[0]] = result
		}
	}
	return result
}

func (f frame) command(command *parse.CommandNode, piped []argument) operand {
	var arguments []argument
	for _, node := range command.Args[1:] {
		arguments = append(arguments, argument{operand: f.evaluate(node), node: node})
	}
	arguments = append(arguments, piped...)
	if function, isCall := command.Args[0].(*parse.IdentifierNode); isCall {
		return f.call(function.Ident, arguments)
	}
	readAll(arguments) // those of a method
	return f.evaluate(command.Args[0])
}

func (f frame) evaluate(node parse.Node) (result operand) {
	f.steps++
	var keys []string
	switch node := node.(type) {
	case *parse.DotNode:
		result = f.dot
	case *parse.FieldNode:
		result = f.dot
		keys = node.Ident
	case *parse.VariableNode:
		result = f.variables[node.Ident[0]]
		keys = node.Ident[1:]
	case *parse.ChainNode:
		result = f.evaluate(node.Node)
		keys = node.Field
	case *parse.PipeNode:
		result = f.pipeline(node)
	case *parse.StringNode:
		f.addTexts(node.Text)
	}
	for _, key := range keys {
		result = result.field(key)
	}
	return result
}

func (f frame) include(name string, dot operand) {
	if len(f.defined[name]) == 0 { // it is the path of a file
		f.includeFiles(dot)
	}
	for _, tree := range f.defined[name] {
		f.trace(tree, dot)
	}
}

func (f frame) includeFiles(dot operand) {
	for _, file := range f.files {
		f.trace(file.tree, dot)
	}
}

// includeAny stands for an include whose name is computed.
func (f frame) includeAny(name parse.Node, dot operand) {
	f.includeFiles(dot)
	if strings.Contains(name.String(), "BasePath") {
		return
	}
	for defined := range f.defined {
		f.include(defined, dot)
	}
}
