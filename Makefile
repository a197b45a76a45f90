# A thin front for Meson. `make` leaves the programs in build/.
.PHONY: all asan tsan clean

all: build/build.ninja
	@ninja -C build

asan: build-asan/build.ninja
	@ninja -C build-asan

tsan: build-tsan/build.ninja
	@ninja -C build-tsan

build/build.ninja:
	meson setup build

build-asan/build.ninja:
	meson setup build-asan -Dsanitize=address,undefined -Doptimization=1

build-tsan/build.ninja:
	meson setup build-tsan -Dsanitize=thread -Doptimization=1

clean:
	rm -rf build build-asan build-tsan
