package store

import (
	"testing"

	"github.com/safeinformer/safeinformer/factory/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }
