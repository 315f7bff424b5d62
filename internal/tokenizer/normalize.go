package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// traced is a rewritten text that remembers where its bytes came from.
type traced struct {
	text string
	ends []int // ends[i] is the source's offset for the end of text[:i+1]; nil while nothing has moved
}

func (t traced) sourceOffset(offset int) int {
	if t.ends == nil || offset == 0 {
		return offset
	}
	return t.ends[offset-1]
}

// rewriter builds one traced text from another, piece by piece.
type rewriter struct {
	source traced
	text   []byte
	ends   []int
}

// write adds a piece that stands for the source up to offset.
func (r *rewriter) write(piece string, offset int) {
	r.text = append(r.text, piece...)
	for range len(piece) {
		r.ends = append(r.ends, r.source.sourceOffset(offset))
	}
}

func (r *rewriter) keep(start, end int) {
	for i := start; i < end; i++ {
		r.write(r.source.text[i:i+1], i+1)
	}
}

func (r *rewriter) result() traced { return traced{string(r.text), r.ends} }

// A normalizer rewrites a text before it is cut into words. See engine.encode for spaced.
type normalizer func(text traced, spaced bool) traced

func unicodeForm(form norm.Form) normalizer {
	return func(source traced, _ bool) traced {
		if form.IsNormalString(source.text) {
			return source
		}
		out := rewriter{source: source}
		var segments norm.Iter
		segments.InitString(form, source.text)
		for !segments.Done() {
			segment := string(segments.Next())
			out.write(segment, segments.Pos())
		}
		return out.result()
	}
}

func replace(old, replacement string) normalizer {
	return func(source traced, _ bool) traced {
		out := rewriter{source: source}
		for done := 0; ; {
			skip := strings.Index(source.text[done:], old)
			if skip < 0 {
				out.keep(done, len(source.text))
				return out.result()
			}
			out.keep(done, done+skip)
			done += skip + len(old)
			out.write(replacement, done)
		}
	}
}

// prepend puts a space mark first. With ifMissing, a text that starts with one gets no second.
func prepend(mark string, ifMissing bool) normalizer {
	return func(source traced, spaced bool) traced {
		if !spaced || ifMissing && strings.HasPrefix(source.text, mark) {
			return source
		}
		out := rewriter{source: source}
		out.write(mark, 0)
		out.keep(0, len(source.text))
		return out.result()
	}
}
