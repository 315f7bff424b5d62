package progress

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
)

// Printf logs one line.
func Printf(format string, args ...any) { slog.Info(fmt.Sprintf(format, args...)) }

// Warnf is [Printf] for something that the user should look into.
func Warnf(format string, args ...any) { slog.Warn(fmt.Sprintf(format, args...)) }

// GiB writes a number of bytes for a message.
func GiB(bytes int64) string { return fmt.Sprintf("%.2f GiB", float64(bytes)/(1<<30)) }

var (
	silenced bool
	speaker  atomic.Value
)

// WarnAs lets a silenced process give warnings under a name, until it is called with "".
func WarnAs(name string) { speaker.Store(name) }

// Handler is the command's log handler. It prints plain lines on standard error, above any live bar.
type Handler struct{ attributes []slog.Attr }

// Enabled leaves out debugging messages.
func (Handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// Handle prints the record.
func (h Handler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	record.AddAttrs(h.attributes...)
	for attribute := range record.Attrs {
		line += " " + attribute.String()
	}
	if record.Level < slog.LevelWarn {
		standard.print(line)
		return nil
	}
	if name, _ := speaker.Load().(string); silenced && name != "" {
		fmt.Fprintf(os.Stderr, "warning: %s: %s\n", name, line)
	}
	standard.print("warning: " + line)
	return nil
}

// WithAttrs returns a handler that adds the attributes to every line.
func (h Handler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return Handler{append(attributes, h.attributes...)}
}

// WithGroup ignores the group: the lines are for people.
func (h Handler) WithGroup(string) slog.Handler { return h }
