package data

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkReadRows reads 50,000 labelled solutions, about 30 MB, as JSON Lines and as one array.
func BenchmarkReadRows(b *testing.B) {
	const step = `"Natalia sold 48/2 = 24 clips in May, so \"half\" of April\u2019s is $\\frac{48}{2}$.\n"`
	rows := make([]string, 50_000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id": %d, "prompt": [{"role": "user", "content": %[2]s}], "question": %[2]s, `+
			`"completions": [%[2]s, %[2]s, %[2]s], "labels": [true, true, false], "answer": "72"}`, i, step)
	}
	for _, file := range []struct{ name, content string }{
		{"lines", strings.Join(rows, "\n")},
		{"array", "[" + strings.Join(rows, ",\n") + "]"},
	} {
		b.Run(file.name, func(b *testing.B) {
			b.SetBytes(int64(len(file.content)))
			b.ReportAllocs()
			for b.Loop() {
				discard := &sink{visit: func(Row) error { return nil }}
				require.NoError(b, readRows(strings.NewReader(file.content), "rows.json", discard))
			}
		})
	}
}
