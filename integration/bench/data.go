package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A shape lists the files of a tree, by path and size. The one path "." makes it a lone file.
type shape map[string]int

func oneFile(size int) shape { return shape{".": size} }

func smallFiles(n int) shape {
	files := shape{}
	for i := range n {
		files[fmt.Sprintf("dir%d/file%d", i/40, i)] = 200 + i*7919%4000
	}
	return files
}

func deepTree(n int) shape {
	files := shape{}
	for i := range n {
		files[fmt.Sprintf("branch%d/%sfile", i%20, strings.Repeat("down/", i/20))] = 1000
	}
	return files
}

// mixedSizes has sizes from 256 bytes to 8 MiB; each doubling has two thirds as many files.
func mixedSizes(n int) shape {
	files := shape{}
	for size, count := 256, n/3; size <= 8*mib; size, count = size*2, count*2/3 {
		for i := range count + 1 {
			files[fmt.Sprintf("dir%d/file%d", i%30, size+i)] = size + i
		}
	}
	return files
}

// create writes the files under root, with data that does not compress. They
// date from an hour ago, like a tree that someone has been working on.
func (r *row) create(root string, files shape) {
	random, then := rand.NewChaCha8([32]byte{}), time.Now().Add(-time.Hour)
	for name, size := range files {
		path := filepath.Join(root, name)
		r.check(os.MkdirAll(filepath.Dir(path), 0o755))
		file, err := os.Create(path)
		r.check(err)
		_, err = io.CopyN(file, random, int64(size))
		r.check(err)
		r.check(file.Close())
		r.check(os.Chtimes(path, then, then))
	}
}

// checksum covers the names and contents of a file or a tree.
func (r *row) checksum(root string) uint32 {
	sum := crc32.NewIEEE()
	r.check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		fmt.Fprintln(sum, strings.TrimPrefix(path, root))
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(sum, file)
		return err
	}))
	return sum.Sum32()
}
