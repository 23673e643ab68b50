package feed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"tusker/compute/source"
)

// A segment is segmentMagic, a byte for the version, and frames. A frame is what one sync
// added. Its header holds, in little-endian order:
//
//	8 bytes  the number of its first record
//	4        how many records it has
//	4        their length
//	4        their CRC32C
//	4        the CRC32C of the above, which tells a damaged length from a torn tail
//
// A record is a byte of flags; its origin and its time, unless the flags say that
// they are those of the one before; and its key and value. A string has its length in
// front. A time is Unix seconds and nanoseconds. These numbers are varints.
const (
	segmentMagic   = "TSKRWAL"
	segmentVersion = 1
	segmentHeader  = len(segmentMagic) + 1
	frameHeader    = 24

	sameOrigin = 1 << 0
	sameTime   = 1 << 1
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errTorn    = errors.New("it ends early")
	errDamaged = errors.New("it is damaged")
)

// segment identifies a file of the log. Its order tells it from an earlier one that stayed empty.
type segment struct {
	Order int64 `json:"order"`
	First int64 `json:"first"`
}

const segmentPattern = "%012d-%d.log"

func (s segment) name() string { return fmt.Sprintf(segmentPattern, s.Order, s.First) }

func parseSegment(name string) (s segment, ok bool) {
	_, err := fmt.Sscanf(name, segmentPattern, &s.Order, &s.First)
	return s, err == nil && s.name() == name && s.Order >= 0 && s.First >= 0
}

func checkSegmentHeader(file io.ReaderAt, size int64) error {
	header := make([]byte, segmentHeader)
	if size < int64(len(header)) {
		return errTorn
	}
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), header); err != nil {
		return err
	}
	switch version := header[len(segmentMagic)]; {
	case string(header[:len(segmentMagic)]) != segmentMagic || version == 0:
		return errDamaged
	case version > segmentVersion:
		return fmt.Errorf("it has version %d, but this program knows only %d; build it with a newer Tusker", version, segmentVersion)
	}
	return nil
}

func appendRecords(data []byte, records []source.Record, now time.Time) []byte {
	var previous source.Record
	for i, r := range records {
		if r.Time.IsZero() {
			r.Time = now
		}
		flags := len(data)
		data = append(data, 0)
		if i > 0 && r.Origin == previous.Origin {
			data[flags] |= sameOrigin
		} else {
			data = appendString(data, r.Origin)
		}
		if i > 0 && r.Time.Equal(previous.Time) {
			data[flags] |= sameTime
		} else {
			data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(r.Time.Unix())), uint64(r.Time.Nanosecond()))
		}
		data, previous = appendString(appendString(data, r.Key), r.Value), r
	}
	return data
}

func appendString(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

// finishFrame fills in the header, for which frame has room at its start.
func finishFrame(frame []byte, first, count int64) {
	binary.LittleEndian.PutUint64(frame, uint64(first))
	binary.LittleEndian.PutUint32(frame[8:], uint32(count))
	binary.LittleEndian.PutUint32(frame[12:], uint32(len(frame)-frameHeader))
	binary.LittleEndian.PutUint32(frame[16:], crc32.Checksum(frame[frameHeader:], castagnoli))
	binary.LittleEndian.PutUint32(frame[20:], crc32.Checksum(frame[:20], castagnoli))
}

// readFrame reads the frame that must start with the record first, from at most left bytes.
func readFrame(in io.Reader, left, first int64) (records []byte, count int64, err error) {
	var header [frameHeader]byte
	if left < frameHeader {
		return nil, 0, errTorn
	}
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, 0, err
	}
	field := func(at int) uint32 { return binary.LittleEndian.Uint32(header[at:]) }
	switch {
	case field(20) != crc32.Checksum(header[:20], castagnoli) || binary.LittleEndian.Uint64(header[:]) != uint64(first) || field(8) == 0:
		return nil, 0, errDamaged
	case int64(field(12)) > left-frameHeader:
		return nil, 0, errTorn
	}
	records = make([]byte, field(12))
	if _, err := io.ReadFull(in, records); err != nil {
		return nil, 0, err
	}
	if field(16) != crc32.Checksum(records, castagnoli) {
		return nil, 0, errDamaged
	}
	return records, int64(field(8)), nil
}

// recordReader decodes a frame's records. Each gets strings of its own, so that one
// that is kept in a stream's state does not keep the whole frame.
type recordReader struct {
	data    []byte
	record  source.Record
	damaged bool
}

// next leaves the key and value out of a record that is not wanted.
func (r *recordReader) next(wanted bool) (source.Record, error) {
	flags := r.number()
	if flags&sameOrigin == 0 {
		r.record.Origin = string(r.bytes())
	}
	if flags&sameTime == 0 {
		r.record.Time = time.Unix(int64(r.number()), int64(r.number())).UTC()
	}
	record, key, value := r.record, r.bytes(), r.bytes()
	if r.damaged || flags > sameOrigin|sameTime {
		return source.Record{}, errDamaged
	}
	if wanted {
		record.Key, record.Value = string(key), string(value)
	}
	return record, nil
}

func (r *recordReader) number() uint64 {
	n, size := binary.Uvarint(r.data)
	r.data, r.damaged = r.data[max(size, 0):], r.damaged || size <= 0
	return n
}

func (r *recordReader) bytes() (b []byte) {
	if n := r.number(); n <= uint64(len(r.data)) {
		b, r.data = r.data[:n], r.data[n:]
	} else {
		r.damaged = true
	}
	return b
}
