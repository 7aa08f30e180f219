package redistier_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

type User struct{ Name string }

func loadUser(context.Context, string) (User, error) { return User{Name: "Ada"}, nil }

func Example() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	tier, err := redistier.New(client, redistier.Options{Namespace: "users"})
	if err != nil {
		log.Fatal(err)
	}
	users, err := xfetch.New(xfetch.Options[string, User]{TTL: time.Minute, Load: loadUser, Remote: tier})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()

	fmt.Println(users.Get(ctx, "42"))
	if err := users.Delete(ctx, "42"); errors.Is(err, xfetch.ErrRemote) {
		log.Print("deleted here; the other nodes will hear when Redis is back")
	}
}

func ExampleKeyName() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"}) // never dialled
	defer client.Close()
	tier, err := redistier.New(client, redistier.Options{Namespace: "users"})
	if err != nil {
		log.Fatal(err)
	}
	name, err := redistier.KeyName(tier, "user:1", nil)
	fmt.Println(name, err)
	// Output: xfetch:users:{40}:bf6901147ba54ec39c0afbebb5734a4b514f5dc19d7694c4ac8c19db5ea79f11 <nil>
}
