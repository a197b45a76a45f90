# bothy image build code-interpreter-v1 examples/code-interpreter
#
# The host's Python, Node and bash, with the packages that data analysis usually assumes.
FROM host

ARG PACKAGES="ipython matplotlib numpy openpyxl pandas pillow plotly requests scikit-learn scipy seaborn sympy"
RUN pip install --no-cache-dir --only-binary=:all: $PACKAGES

USER user
