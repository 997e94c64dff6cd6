// Command rendezvous is one member of a gang. It finds the others from its
// environment alone: each sends its rank to the leader, which answers all of
// them with the sum.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

// patience bounds the wait for members that start later than this one.
const patience = 5 * time.Minute

func main() {
	rank, size := number("NOMAD_RANK"), number("NOMAD_WORLD_SIZE")
	leader := net.JoinHostPort(os.Getenv("NOMAD_LEADER_ADDR"), os.Getenv("NOMAD_LEADER_PORT"))
	var sum int
	var err error
	if rank == 0 {
		sum, err = lead(leader, size)
	} else {
		sum, err = follow(leader, rank)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("rank %d of %d: the ranks add up to %d\n", rank, size, sum)
}

func number(name string) int {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		log.Fatalf("%s is not a number; is this a member of a gang?", name)
	}
	return n
}

func lead(address string, size int) (sum int, err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	followers := make([]net.Conn, size-1)
	for i := range followers {
		if followers[i], err = listener.Accept(); err != nil {
			return 0, err
		}
		var rank int
		if _, err := fmt.Fscanln(followers[i], &rank); err != nil {
			return 0, err
		}
		sum += rank
	}
	for _, follower := range followers {
		if _, err := fmt.Fprintln(follower, sum); err != nil {
			return 0, err
		}
	}
	return sum, nil
}

func follow(address string, rank int) (sum int, err error) {
	conn, err := net.Dial("tcp", address)
	for start := time.Now(); err != nil; conn, err = net.Dial("tcp", address) {
		if time.Since(start) > patience {
			return 0, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(conn, rank); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(conn, &sum)
	return sum, err
}
