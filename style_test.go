package fullstep

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	hiddenEffect = "the header does something that its condition does not test: move that to the line above"
	packedAppend = "an append shares an assignment with something else: give each its own line"
)

// A finding is a statement that packs more into one line than a first reading sees.
type finding struct {
	pos     token.Pos
	message string
}

func TestNoStatementIsPacked(t *testing.T) {
	files := token.NewFileSet()
	checked := 0
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if entry.IsDir() || filepath.Ext(path) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checked++
		for _, found := range packedStatements(file) {
			t.Errorf("%s:%d: %s", path, files.Position(found.pos).Line, found.message)
		}
		return nil
	})
	require.NoError(t, err)
	assert.Greater(t, checked, 100)
}

func TestPackedStatementsAreToldFromPlainOnes(t *testing.T) {
	for _, c := range []struct{ source, want string }{
		{"if c.facts = known(); s.Passes == 0 {}", hiddenEffect},
		{"if c.facts = known(); c.passes == 0 {}", hiddenEffect},
		{"if n = f(); s.n > 0 {}", hiddenEffect},
		{"if a, b := f(); ok {}", hiddenEffect},
		{"if _ = f(); ok {}", hiddenEffect},
		{"if f(); ok {}", hiddenEffect},
		{"if n++; n > 3 {}", hiddenEffect},
		{"if ok {} else if x = f(); y {}", hiddenEffect},
		{"switch x = f(); y {case 1:}", hiddenEffect},
		{"switch x = f(); {case y: use(x)}", hiddenEffect},
		{"switch f(); y.(type) {}", hiddenEffect},
		{"a, b = append(a, x), append(b, y)", packedAppend},
		{"a, n := append(a, x), 0", packedAppend},
		{"go func() { n, a = 0, append(a, x) }()", packedAppend},

		{"if err := f(); err != nil {}", ""},
		{"if x, err = f(); err != nil {}", ""},
		{"if v, ok := m[k]; ok {}", ""},
		{"if s.rows[i] = f(); len(s.rows[i]) == 0 {}", ""},
		{"if x := f(); x.valid() {}", ""},
		{"switch x := f(); x {case 1:}", ""},
		{"switch x := f(); {case y, x > 0:}", ""},
		{"switch x := f(); v := x.(type) {}", ""},
		{"a = append(a, x)", ""},
		{"a, b = b, a", ""},
		{"a, err = f(append(a, x))", ""},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {"+c.source+"}", 0)
		require.NoError(t, err, c.source)
		got := ""
		for _, found := range packedStatements(file) {
			got += found.message
		}
		assert.Equal(t, c.want, got, c.source)
	}
}

func packedStatements(file *ast.File) []finding {
	var findings []finding
	checkHeader := func(init ast.Stmt, tested []ast.Node) {
		if init != nil && !assignsWhatIsTested(init, tested) {
			findings = append(findings, finding{init.Pos(), hiddenEffect})
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch s := node.(type) {
		case *ast.IfStmt:
			checkHeader(s.Init, []ast.Node{s.Cond})
		case *ast.SwitchStmt:
			checkHeader(s.Init, tagAndCases(s))
		case *ast.TypeSwitchStmt:
			checkHeader(s.Init, []ast.Node{s.Assign})
		case *ast.AssignStmt:
			if len(s.Rhs) > 1 && slices.ContainsFunc(s.Rhs, isAppend) {
				findings = append(findings, finding{s.Pos(), packedAppend})
			}
		}
		return true
	})
	return findings
}

// assignsWhatIsTested reports whether init is an assignment, and one of its targets occurs in tested.
func assignsWhatIsTested(init ast.Stmt, tested []ast.Node) bool {
	assignment, ok := init.(*ast.AssignStmt)
	if !ok {
		return false
	}
	for _, target := range assignment.Lhs {
		for _, node := range tested {
			if mentions(node, types.ExprString(target)) {
				return true
			}
		}
	}
	return false
}

// mentions reports whether root contains an expression that is written as target.
func mentions(root ast.Node, target string) bool {
	found := false
	ast.Inspect(root, func(node ast.Node) bool {
		if expr, ok := node.(ast.Expr); ok && types.ExprString(expr) == target {
			found = true
		}
		if selector, ok := node.(*ast.SelectorExpr); ok {
			found = found || mentions(selector.X, target)
			return false // the field in s.n is not the variable n
		}
		return !found
	})
	return found
}

func tagAndCases(s *ast.SwitchStmt) []ast.Node {
	var nodes []ast.Node
	if s.Tag != nil {
		nodes = append(nodes, s.Tag)
	}
	for _, clause := range s.Body.List {
		for _, expr := range clause.(*ast.CaseClause).List {
			nodes = append(nodes, expr)
		}
	}
	return nodes
}

func isAppend(expr ast.Expr) bool {
	call, ok := ast.Unparen(expr).(*ast.CallExpr)
	return ok && types.ExprString(call.Fun) == "append"
}
