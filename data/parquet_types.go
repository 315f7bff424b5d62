package data

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

// declaredTypes converts the values that the library gives as they are stored: unsigned and 16-bit numbers, dates and times.
type declaredTypes struct {
	hasFloat16 bool // which the library's schema loses, and takes for two plain bytes
}

func typesOf(file *parquet.File) declaredTypes {
	return declaredTypes{slices.ContainsFunc(file.Metadata().Schema, func(element format.SchemaElement) bool {
		_, is := element.LogicalType.Value.(*format.Float16Type)
		return is
	})}
}

func (t declaredTypes) convert(node parquet.Node, value any) any {
	switch members := value.(type) {
	case map[string]any:
		for _, field := range node.Fields() {
			if member, present := members[field.Name()]; present {
				members[field.Name()] = t.convert(field, member)
			}
		}
	case []any:
		for !node.Leaf() && len(node.Fields()) == 1 && (node.Fields()[0].Repeated() || node.Repeated()) { // a list's two wrappers
			node = node.Fields()[0]
		}
		for i := range members {
			members[i] = t.convert(node, members[i])
		}
	case []byte:
		if t.hasFloat16 && node.Leaf() && node.Type().Kind() == parquet.FixedLenByteArray && len(members) == 2 {
			return float16.Frombits(binary.LittleEndian.Uint16(members)).Float32()
		}
	case int32, int64:
		if node.Leaf() && node.Type().LogicalType() != nil {
			return convertInteger(node.Type().LogicalType(), value)
		}
	}
	return value
}

func convertInteger(declared *format.LogicalType, value any) any {
	long, isLong := value.(int64)
	switch declared := declared.Value.(type) {
	case *format.IntType:
		if isLong && !declared.IsSigned {
			return uint64(long)
		}
	case *format.DateType:
		if days, is := value.(int32); is {
			return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).Format(time.DateOnly)
		}
	case *format.TimestampType:
		if isLong {
			perSecond := int64(time.Second / declared.Unit.Value.Duration())
			return time.Unix(long/perSecond, long%perSecond*(1e9/perSecond)).UTC().Format("2006-01-02T15:04:05.999999999")
		}
	}
	return value
}
