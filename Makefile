# scripts/with-tools takes each tool from PATH or KUBEBUILDER_ASSETS, or installs a pinned build into .tools/.
SUITE = cargo test --locked -- --include-ignored --skip pods:: --skip soak:: --skip system:: --skip argocd::differential:: --skip argocd::delivery::
CLUSTER = cargo test --locked --test suite -- --ignored cluster:: --skip soak::
# Many control-plane tests wait for a timeout, so 4 threads are faster even on 2 cores.
RUST_TEST_THREADS ?= 4
test test-oldest: export RUST_TEST_THREADS := $(RUST_TEST_THREADS)

.PHONY: test test-oldest test-argocd test-system e2e e2e-upgrade soak fuzz bench image dist lint docs

test: ## Everything that needs no root, and no system package but docker-registry
	scripts/with-tools kubernetes helm helmfile kustomize flux flux-local prometheus -- $(SUITE)

test-oldest: ## The control-plane tests on the oldest supported Kubernetes, with Helm 4
	scripts/with-tools kubernetes-1.30.3 helm-4.2.0 prometheus -- $(CLUSTER)

test-system: ## The tests that need Chromium, curl, promtool and strace; some also run a control plane
	scripts/with-tools kubernetes helm -- cargo test --locked --test suite -- --include-ignored system::

test-argocd: ## Rendering and delivery with real Argo CD; needs unshare, ip and docker-registry, and SEED chooses the generated cases
	scripts/with-tools kubernetes helm kustomize argocd -- cargo test --locked --test suite -- --ignored argocd:: --skip gitops::

e2e: image ## The chart with real Pods; needs root
	scripts/with-tools node helm-3.19.0 -- scripts/e2e
	scripts/with-tools node helm-4.2.0 -- scripts/e2e lifecycle

e2e-upgrade: image ## From a real 0.2.0 install to this one; needs root and the git history
	scripts/previous-release
	scripts/with-tools node helm-3.19.0 -- scripts/e2e upgrade

soak: ## Ten minutes of churn, on a release build
	cargo build --locked --release
	POLEXC_TEST_BINARY=$(CURDIR)/target/release/polexc \
	  scripts/with-tools kubernetes helm -- cargo test --locked --test suite -- --ignored --nocapture soak::

fuzz: ## Three minutes for each parser; needs cargo-fuzz
	scripts/fuzz 180

bench: ## polexc beside its peers; ONLY=pinned,floating,direct,cli,repository,flux,argocd,pin,scale,tenfold,prefixes chooses parts, and SEED the inputs
	scripts/with-tools kubernetes helm kustomize flux flux-local argocd peers crane -- cargo bench --locked --bench peers

image: ## target/polexc-image.tar, tagged localhost/polexc:dev
	scripts/image

dist: image ## target/dist: the CLI's archive, the image, the chart and checksums; IMAGE=REPOSITORY is the chart's image
	rm -rf target/dist
	scripts/dist cli target/image/polexc
	scripts/dist image
	scripts/with-tools helm -- scripts/dist chart $(IMAGE)
	scripts/dist checksums

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cp Cargo.lock fuzz/
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	scripts/with-tools helm -- helm lint --strict charts/polexc --set-file ledger=examples/lab/exceptions.txt
	shellcheck .ci/run scripts/* src/gitops/render/helm_wrapper.sh
	scripts/with-tools actionlint -- actionlint .github/workflows/*.yaml examples/ci/github-*.yaml

docs: ## Writes docs/cli.md from the command line's own help
	UPDATE_DOCS=1 cargo test --locked --test suite docs::
