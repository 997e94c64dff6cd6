package artifact

import (
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// compression is a way to compress one stream of bytes.
type compression struct {
	// magic is how such a stream begins.
	magic string
	open  func(io.Reader) (io.ReadCloser, error)
}

var (
	gzipped = &compression{"\x1f\x8b", func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }}
	bzipped = &compression{"BZh", func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }}
	xzipped = &compression{"\xfd7zXZ", func(r io.Reader) (io.ReadCloser, error) {
		plain, err := xz.NewReader(r)
		return io.NopCloser(plain), err
	}}
	zstandard = &compression{"\x28\xb5\x2f\xfd", func(r io.Reader) (io.ReadCloser, error) {
		plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}}
)

// container is a way to put many files in one.
type container int

const (
	loneFile container = iota
	tarArchive
	zipArchive
)

// format says how a download is packed. Its zero value is a file to be left as it is.
type format struct {
	container   container
	compression *compression
}

// formats are known by the ending of a file's name, or by the option "archive".
var formats = map[string]format{
	"tar": {tarArchive, nil}, "zip": {zipArchive, nil},
	"gz": {loneFile, gzipped}, "tar.gz": {tarArchive, gzipped}, "tgz": {tarArchive, gzipped},
	"bz2": {loneFile, bzipped}, "tar.bz2": {tarArchive, bzipped}, "tbz2": {tarArchive, bzipped},
	"xz": {loneFile, xzipped}, "tar.xz": {tarArchive, xzipped}, "txz": {tarArchive, xzipped},
	"zst": {loneFile, zstandard}, "tar.zst": {tarArchive, zstandard}, "tzst": {tarArchive, zstandard},
}

// formatOf goes by the longest known ending of a name, and also returns the name without that.
func formatOf(name string) (_ format, stem string) {
	for i, char := range name {
		if char != '.' {
			continue
		}
		if found, known := formats[strings.ToLower(name[i+1:])]; known {
			return found, name[:i]
		}
	}
	return format{}, name
}

// packing is what a source's address tells of the file behind it.
type packing struct {
	format
	// unpack is false for a file that is not packed, or that the job wants as it is.
	unpack bool
	// path is that of the address, and name what a lone file is called once it is unpacked.
	path, name string
}

// forcedGetter is go-getter's way to name a protocol, as in "git::https://...".
var forcedGetter = regexp.MustCompile(`^[A-Za-z0-9]+::`)

func packingOf(source string) (packing, error) {
	address, query, _ := strings.Cut(forcedGetter.ReplaceAllString(source, ""), "?")
	options, _ := url.ParseQuery(query) // as in go-getter, a malformed pair is no option
	p := packing{path: address}
	if parsed, err := url.Parse(address); err == nil { // "git@host:repo" is no URL
		p.path = parsed.Path
	}
	p.format, p.name = formatOf(path.Base(p.path))
	p.name = cmp.Or(options.Get("filename"), p.name)

	option := strings.ToLower(cmp.Or(options.Get("archive"), "true"))
	if wanted, err := strconv.ParseBool(option); err == nil {
		p.unpack = wanted && p.format != format{}
		return p, nil
	}
	p.format, p.unpack = formats[option]
	if !p.unpack {
		return p, fmt.Errorf("the option archive is %q; it must be false, or one of %s", option, strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
	}
	return p, nil
}
