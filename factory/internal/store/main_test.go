package store

import (
	"testing"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }
