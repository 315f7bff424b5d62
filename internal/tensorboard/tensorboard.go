// Package tensorboard writes scalars as TensorBoard's event files hold them.
package tensorboard

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// FileName has the mark that TensorBoard looks for.
const FileName = "events.out.tfevents.fullstep"

// The fields of the messages Event, SessionLog, Summary and Summary.Value.
const (
	eventTime, eventStep, eventVersion, eventSummary = 1, 2, 3, 5
	eventSessionLog, sessionStatus                   = 7, 1
	summaryValue                                     = 1
	valueTag, valueScalar                            = 1, 2
)

func appendField(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}

// Header starts a file.
func Header() []byte { return record(appendField(nil, eventVersion, []byte("brain.Event:2"))) }

// Scalars is the record of one step.
func Scalars(at time.Time, step int, scalars map[string]float64) []byte {
	var summary []byte
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		value := protowire.AppendTag(appendField(nil, valueTag, []byte(name)), valueScalar, protowire.Fixed32Type)
		summary = appendField(summary, summaryValue, protowire.AppendFixed32(value, math.Float32bits(float32(scalars[name]))))
	}
	return record(appendField(newEvent(at, step), eventSummary, summary))
}

// Restart tells a reader to forget what it has of this step and later ones.
func Restart(at time.Time, step int) []byte {
	const start = 1 // a SessionLog's status
	status := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), start)
	// Twice, since TensorBoard takes the first that it sees for the start of the run.
	return bytes.Repeat(record(appendField(newEvent(at, step), eventSessionLog, status)), 2)
}

func newEvent(at time.Time, step int) []byte {
	event := protowire.AppendFixed64(protowire.AppendTag(nil, eventTime, protowire.Fixed64Type), math.Float64bits(float64(at.UnixMilli())/1000))
	return protowire.AppendVarint(protowire.AppendTag(event, eventStep, protowire.VarintType), uint64(step))
}

// WholeLength is the number of a file's bytes before the first record that is torn or damaged.
func WholeLength(file []byte) int {
	const lengthSize, checksumSize = 8, 4
	const before, framing = lengthSize + checksumSize, lengthSize + 2*checksumSize
	rest := file
	for len(rest) >= framing {
		length := binary.LittleEndian.Uint64(rest)
		if length > uint64(len(rest)-framing) || !bytes.HasPrefix(rest, record(slices.Clone(rest[before:before+length]))) {
			break
		}
		rest = rest[framing+length:]
	}
	return len(file) - len(rest)
}

// record frames an event as a TFRecord: its length and then itself, each with a masked checksum.
func record(event []byte) []byte {
	checked := func(content []byte) []byte {
		sum := crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
		return binary.LittleEndian.AppendUint32(content, (sum>>15|sum<<17)+0xa282ead8)
	}
	return append(checked(binary.LittleEndian.AppendUint64(nil, uint64(len(event)))), checked(event)...)
}
