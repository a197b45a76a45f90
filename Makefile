# A thin front for Meson. `make` leaves the programs in build/.
.PHONY: all install uninstall deb asan tsan soak fuzz bench clean

PREFIX ?= /usr/local
MINUTES ?= 30
CLIENTS ?= 50
SEED ?= 1

all: build/build.ninja
	@ninja -C build

# Under sudo it builds as the checkout's owner, so that build/ stays theirs.
install:
	@$(if $(filter $(SUDO_USER),$(shell stat -c %U .)),sudo -Hu $(SUDO_USER)) $(MAKE) -s
	packaging/install build "$(PREFIX)"

uninstall:
	packaging/install --remove build "$(PREFIX)"

deb: all
	@packaging/deb/build build

asan: build-asan/build.ninja
	@ninja -C build-asan

tsan: build-tsan/build.ninja
	@ninja -C build-tsan

soak: all
	tests/soak/run --minutes $(MINUTES) --clients $(CLIENTS) --seed $(SEED)

fuzz:
	@scripts/fuzz

bench:
	@scripts/bench $(ARGS)

build/build.ninja:
	meson setup build

build-asan/build.ninja:
	meson setup build-asan -Dsanitize=address,undefined -Doptimization=g -Ddebug=false -Dc_args=-g1

build-tsan/build.ninja:
	meson setup build-tsan -Dsanitize=thread -Doptimization=1 -Ddebug=false -Dc_args=-g1

clean:
	rm -rf build build-asan build-tsan build-fuzz
