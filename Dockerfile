FROM python:3.11-slim

# torch.compile and Triton build their kernels with a C++ compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir '/source[onnx,s3]' && rm -rf /source

# A named volume starts with the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 traindock \
    && install -d -o traindock -g traindock /var/lib/traindock/home /var/lib/traindock/files
USER traindock
WORKDIR /home/traindock
ENV TRAINDOCK_HOME=/var/lib/traindock/home

EXPOSE 8000
CMD ["traindock", "serve", "--host", "0.0.0.0"]
