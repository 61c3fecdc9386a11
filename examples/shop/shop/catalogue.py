"""What is for sale. Every price comes from here, and none from a browser or a cart."""

from dataclasses import dataclass

from .client import Json


@dataclass(frozen=True)
class Product:
    name: str
    cents: int
    sizes: tuple[str, ...] = ()


GIFT_WRAP = "gift-wrap"
ON_THE_SHELF = {
    "coat": Product("Raincoat", 9900, ("S", "M", "L")),
    "shirt": Product("Striped shirt", 2900, ("S", "M", "L")),
    "kettle": Product("Kettle", 4500),
    "milk": Product("Milk", 120),
}
PRODUCTS = ON_THE_SHELF | {GIFT_WRAP: Product("Gift wrap", 300)}


def price(*lines: Json) -> int:
    return sum(PRODUCTS[line["product_id"]].cents * line["quantity"] for line in lines)


def euros(cents: int) -> str:
    return f"€{cents // 100:,}.{cents % 100:02}"
