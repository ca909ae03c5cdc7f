package files

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// window is what one channel moves in a round trip.
	window = 2 << 20
	// lanes is how many channels a transfer uses. sshd allows ten, and commands need some.
	lanes = 7
	// Files below minPiece go in archives, and others in pieces. A broken link
	// costs the pieces in flight, and each piece costs the host a process.
	minPiece = 1 << 20
	maxPiece = 8 << 20
	// An archive fits one channel's window, and its names one command line.
	archiveBytes = 1800 << 10
	archiveNames = 64 << 10
)

// A unit is what one request copies: an archive of small files, or a piece of one file.
type unit struct {
	items   []*item
	archive bool
	piece   span // of an archive, only the size counts
	done    bool
}

// divide cuts the files into units, the archives first.
func divide(items []*item, archives bool) []*unit {
	var small, large []*unit
	var packed, names int64
	for _, it := range items {
		switch {
		case !it.mode.IsRegular():
		case it.unsized:
			large = append(large, &unit{items: []*item{it}, piece: wholeFile})
		case archives && it.size < minPiece:
			const header = 1024
			packed, names = packed+it.size+header, names+int64(len(it.from))
			if small == nil || packed > archiveBytes || names > archiveNames {
				small, packed, names = append(small, &unit{archive: true}), it.size+header, int64(len(it.from))
			}
			u := small[len(small)-1]
			u.items, u.piece.size = append(u.items, it), u.piece.size+it.size
		default:
			// A piece just short of whole windows needs no round trip for a remainder.
			step := max(min((it.size/32+window/2)/window*window, maxPiece)-blockSize, minPiece)
			for offset := int64(0); offset == 0 || offset < it.size; offset += step {
				large = append(large, &unit{items: []*item{it}, piece: span{offset, min(step, it.size-offset)}})
			}
		}
	}
	return append(small, large...)
}

// copy runs the units that are not done, and tells advance the bytes of each unit.
func (r *round) copy(ctx context.Context, src, dst side, advance func(bytes int64, fresh bool)) error {
	const share = sftpWidth / lanes
	slots := semaphore.NewWeighted(lanes * share)
	group, live := errgroup.WithContext(ctx)
	for _, u := range r.units {
		if u.done {
			advance(max(0, u.piece.size), false)
			continue
		}
		weight := int64(share)
		if !u.archive && u.items[0].size < blockSize {
			weight = 1 // over SFTP, small files are bound by round trips
		}
		if slots.Acquire(live, weight) != nil {
			break
		}
		group.Go(func() error {
			defer slots.Release(weight)
			if err := r.copyUnit(live, src, dst, u); err != nil {
				return err
			}
			u.done = true
			advance(max(0, u.piece.size), true)
			return nil
		})
	}
	if err := group.Wait(); err != nil || ctx.Err() == nil {
		return err
	}
	return linkError{ctx.Err()}
}

func (r *round) copyUnit(ctx context.Context, src, dst side, u *unit) error {
	if !u.archive {
		return r.copyPiece(ctx, src, dst, u.items[0], u.piece)
	}
	var wanted []*item
	for _, it := range u.items {
		if it.sealed = false; it.err == nil {
			wanted = append(wanted, it)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	arrived, err := copyArchive(ctx, src, dst, wanted)
	if isLinkError(err) {
		return err
	}
	for _, it := range arrived {
		it.sealed = true
	}
	return r.copySingly(ctx, src, dst, wanted)
}

// copySingly copies what an archive did not deliver, which also finds the cause.
func (r *round) copySingly(ctx context.Context, src, dst side, items []*item) error {
	var missing []*item
	var remains []*op
	for _, it := range items {
		if !it.sealed {
			missing, remains = append(missing, it), append(remains, &op{kind: opRemove, path: it.staged})
		}
	}
	err := dst.apply(ctx, remains)
	for i := 0; i < len(missing) && err == nil; i++ {
		err = r.copyPiece(ctx, src, dst, missing[i], span{size: missing[i].size})
	}
	return err
}

// copyPiece records a failure of the file in it, and returns only one of the link.
func (r *round) copyPiece(ctx context.Context, src, dst side, it *item, piece span) error {
	r.mu.Lock()
	failed := it.err != nil
	r.mu.Unlock()
	if failed {
		return nil
	}
	var source watchedReader
	var written error
	err := src.read(ctx, it.from, piece, func(content io.Reader) error {
		if source.Reader = content; it.unsized {
			written = dst.(*diskSide).drain(it, &source)
		} else {
			written = dst.write(ctx, it.staged, piece, &source)
		}
		return written
	})
	if err == nil || isLinkError(err) {
		return err
	}
	culprit := it.from
	if written != nil && !source.stopped {
		culprit, err = it.to, written
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if it.err == nil {
		it.err = failure(culprit, err)
	}
	return nil
}

// A watchedReader tells a failure of the source from one of the destination.
type watchedReader struct {
	io.Reader
	stopped bool
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.stopped = err != nil && n == 0
	return n, err
}
