package format

import (
	"fmt"
	"math/big"
	"reflect"
	"time"

	"github.com/parquet-go/parquet-go"
	metadata "github.com/parquet-go/parquet-go/format"
)

const (
	// julianEpoch is the Julian day of 1970-01-01.
	julianEpoch = 2440588
	// maxDecimalScale is far above any writer's, and keeps a damaged one from taking for ever.
	maxDecimalScale = 1000
)

// setter copies a value that is not null.
type setter func(v *parquet.Value, into reflect.Value) error

// setterOf returns nil unless the values of a column mean the same in a Go type.
func setterOf(t reflect.Type, column parquet.Type) setter {
	var logical metadata.LogicalTypeValue
	if annotation := column.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *metadata.DecimalType:
		return decimalSetter(t, int(logical.Scale))
	case *metadata.DateType:
		return timeSetter(t, func(v *parquet.Value) time.Time { return time.Unix(int64(v.Int32())*secondsPerDay, 0) })
	case *metadata.TimestampType:
		switch logical.Unit.Value.(type) {
		case *metadata.MilliSeconds:
			return timeSetter(t, func(v *parquet.Value) time.Time { return time.UnixMilli(v.Int64()) })
		case *metadata.MicroSeconds:
			return timeSetter(t, func(v *parquet.Value) time.Time { return time.UnixMicro(v.Int64()) })
		case *metadata.NanoSeconds:
			return timeSetter(t, func(v *parquet.Value) time.Time { return time.Unix(0, v.Int64()) })
		}
	case *metadata.IntType:
		return integerSetter(t, column.Kind(), logical.IsSigned)
	case nil, *metadata.StringType, *metadata.EnumType, *metadata.JsonType, *metadata.BsonType, *metadata.UUIDType:
		return plainSetter(t, column.Kind())
	}
	return nil
}

func plainSetter(t reflect.Type, kind parquet.Kind) setter {
	always := func(set func(*parquet.Value, reflect.Value)) setter {
		return func(v *parquet.Value, into reflect.Value) error { set(v, into); return nil }
	}
	switch {
	case kind == parquet.Int32 || kind == parquet.Int64:
		return integerSetter(t, kind, true)
	case kind == parquet.Int96: // Spark's timestamp: the nanoseconds of a day, then the day.
		return timeSetter(t, func(v *parquet.Value) time.Time {
			words := v.Int96()
			return time.Unix((int64(int32(words[2]))-julianEpoch)*secondsPerDay, int64(words[1])<<32|int64(words[0]))
		})
	case kind == parquet.Boolean && t.Kind() == reflect.Bool:
		return always(func(v *parquet.Value, into reflect.Value) { into.SetBool(v.Boolean()) })
	case kind == parquet.Float && reflect.Zero(t).CanFloat():
		return always(func(v *parquet.Value, into reflect.Value) { into.SetFloat(float64(v.Float())) })
	case kind == parquet.Double && t.Kind() == reflect.Float64:
		return always(func(v *parquet.Value, into reflect.Value) { into.SetFloat(v.Double()) })
	case kind == parquet.ByteArray && t.Kind() == reflect.String:
		return always(func(v *parquet.Value, into reflect.Value) { into.SetString(string(v.ByteArray())) })
	case (kind == parquet.ByteArray || kind == parquet.FixedLenByteArray) && isBytes(t):
		return always(func(v *parquet.Value, into reflect.Value) { into.SetBytes(append([]byte{}, v.ByteArray()...)) })
	}
	return nil
}

func timeSetter(t reflect.Type, convert func(*parquet.Value) time.Time) setter {
	if t != timeType {
		return nil
	}
	return func(v *parquet.Value, into reflect.Value) error {
		*timeAt(into) = convert(v).UTC()
		return nil
	}
}

func integerSetter(t reflect.Type, kind parquet.Kind, signed bool) setter {
	if zero := reflect.Zero(t); !zero.CanInt() && !zero.CanUint() {
		return nil
	}
	return func(v *parquet.Value, into reflect.Value) error {
		n := v.Int64()
		if kind == parquet.Int32 && signed {
			n = int64(v.Int32())
		} else if kind == parquet.Int32 {
			n = int64(v.Uint32())
		}
		switch {
		case into.CanInt() && (signed || n >= 0) && !into.OverflowInt(n):
			into.SetInt(n)
		case into.CanUint() && (!signed || n >= 0) && !into.OverflowUint(uint64(n)):
			into.SetUint(uint64(n))
		case signed:
			return outOfRange(n, t)
		default:
			return outOfRange(uint64(n), t)
		}
		return nil
	}
}

func outOfRange(value any, t reflect.Type) error {
	return fmt.Errorf("holds %s, which is out of the range of %s", clip(fmt.Sprint(value), maxQuotedBytes), t)
}

// decimalSetter gives a string every digit, a float64 the nearest number, and an integer a decimal without a fraction.
func decimalSetter(t reflect.Type, scale int) setter {
	zero := reflect.Zero(t)
	suits := t.Kind() == reflect.String || t.Kind() == reflect.Float64 || scale == 0 && (zero.CanInt() || zero.CanUint())
	c, ok := cellOf(t)
	if !ok || !suits || scale < 0 || scale > maxDecimalScale {
		return nil
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return func(v *parquet.Value, into reflect.Value) error {
		text := new(big.Rat).SetFrac(unscaled(v), unit).FloatString(scale)
		if c.parse(text, into) != nil {
			return outOfRange(text, t)
		}
		return nil
	}
}

func unscaled(v *parquet.Value) *big.Int {
	switch v.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(v.Int32()))
	case parquet.Int64:
		return big.NewInt(v.Int64())
	}
	digits := v.ByteArray() // in two's complement, the highest first
	n := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return n
}
