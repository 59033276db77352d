// The storage root of a file of sorted leaf records, by go-ethereum's StackTrie: stacktrie LEAVES
// It times RLP-encoding each value, inserting it and hashing. Reading the file is left out.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
)

const leafBytes = 97

func main() {
	leaves, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	started := time.Now()
	stack := trie.NewStackTrie(nil)
	encoder := rlp.NewEncoderBuffer(nil)
	var value []byte
	for at := 0; at < len(leaves); at += leafBytes {
		encoder.Reset(nil)
		encoder.WriteBytes(bytes.TrimLeft(leaves[at+32:at+64], "\x00"))
		value = encoder.AppendToBytes(value[:0])
		if err := stack.Update(leaves[at:at+32], value); err != nil {
			log.Fatal(err)
		}
	}
	root := stack.Hash()
	fmt.Printf("{\"seconds\":%f,\"root\":%q}\n", time.Since(started).Seconds(), root.Hex())
}
