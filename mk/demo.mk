.PHONY: demo
demo: imgconv 1.ppm in.png
	./imgconv 1.ppm --blur 1 --shared
	./imgconv in.png -k sharpen.txt -o out.png

# A newer binary must not replace pictures of these names that a user put here.
1.ppm: | imgconv
	./imgconv generate checkerboard -o $@

in.png: | imgconv
	./imgconv generate card -o $@
